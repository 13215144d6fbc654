package store

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
)

const longSampleEvents = sampleEvents + 24

// longFolder has events in several blocks, and a checkpoint.
func longFolder(t *testing.T) folder {
	s := open(t, Options{Dir: t.TempDir()})
	log := prod(t, s)
	fillSample(t, log)
	saveAt(t, log.Checkpoints("test"), sampleEvents)
	for _, event := range span(sampleEvents+1, longSampleEvents) {
		event.Data = []byte(`"` + strings.Repeat("x", 800<<10) + `"`)
		must(t, log.Append(t.Context(), []events.Event{event}))
	}
	must(t, s.Close())
	if len(s.folder.scanned("prod")) < 2 {
		t.Fatalf("the scanned blocks are %v", s.folder.scanned("prod"))
	}
	return s.folder
}

// decay flips a bit as a disk would, without the filesystem's knowing.
func decay(t *testing.T, f folder) {
	edit(t, f.block(eventsKind, 1), flipMiddle)
	blocks := f.scanned("prod")
	first := blocks[1]
	var err error
	first.Stamp, err = stampOf(f.block(eventsKind, 1))
	must(t, err)
	blocks[1] = first
	content, err := json.Marshal(blocks)
	must(t, err)
	must(t, os.WriteFile(f.scannedFile("prod"), content, 0o600))
}

func TestStartSkipsScannedBlocksUntilTheLogIsReadWhole(t *testing.T) {
	s := open(t, Options{Dir: string(longFolder(t))})
	count := s.server.current.Load().unscanned["prod"]
	if count == nil || count.Load() != longSampleEvents {
		t.Fatal("the start has scanned every block")
	}
	log := prod(t, s)
	must(t, log.Append(t.Context(), span(longSampleEvents+1, longSampleEvents+1)))
	if all, err := replayed(t, log); err != nil || len(all) != longSampleEvents+1 || count.Load() != 0 {
		t.Fatalf("a replay gives %d events, %v, and leaves %d unscanned", len(all), err, count.Load())
	}
}

func TestChangeToAScannedBlockIsNoticedAtTheStart(t *testing.T) {
	for name, harm := range map[string]func(*testing.T, folder){
		"flipped bit": func(t *testing.T, f folder) { edit(t, f.block(eventsKind, 1), flipMiddle) },
		"lost block":  func(t *testing.T, f folder) { must(t, os.Remove(f.block(eventsKind, 2))) },
		"flipped bit under a running server": func(t *testing.T, f folder) {
			s := open(t, Options{Dir: string(f)})
			edit(t, f.block(eventsKind, 1), flipMiddle)
			must(t, s.Close())
		},
		// The server would then read every block, and cut this one.
		"decay and a lost index": func(t *testing.T, f folder) {
			decay(t, f)
			must(t, os.Remove(indexFile(f.streamDir(eventsKind, "prod"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := longFolder(t)
			harm(t, f)
			wantNoticed(t, f)
		})
	}
}

func TestDecayIsNoticedByTheFirstReplayAndSetAsideAsFound(t *testing.T) {
	f := longFolder(t)
	decay(t, f)
	found, err := os.ReadFile(f.block(eventsKind, 1))
	must(t, err)

	s := open(t, Options{Dir: string(f)})
	log := prod(t, s)
	_, err = replayed(t, log)
	wantDamage(t, err)
	if exists(log.Checkpoints("test").path()) || log.KeepsCheckpoints() {
		t.Error("checkpoints outlast the damage")
	}
	must(t, s.Close())

	wantNoticed(t, f)
	aside, _ := f.setAside(eventsKind.stream("prod"))
	if filesIn(t, aside)["msgs/1.blk"] != string(found) {
		t.Error("the damaged block is not as it was found")
	}
}

func TestIndexThatCountsOtherMessagesIsNotKept(t *testing.T) {
	f := longFolder(t)
	index := indexFile(f.streamDir(eventsKind, "prod"))
	outdated, err := os.ReadFile(index)
	must(t, err)
	s := open(t, Options{Dir: string(f)})
	must(t, prod(t, s).Append(t.Context(), span(longSampleEvents+1, longSampleEvents+1)))
	must(t, s.Close())
	// This is what a crash leaves.
	must(t, os.WriteFile(index, outdated, 0o600))

	s = open(t, Options{Dir: string(f)})
	if length, err := prod(t, s).Length(t.Context()); err != nil || length != longSampleEvents+1 || len(s.server.current.Load().unscanned) > 0 {
		t.Fatalf("the log has %d events, %v, or blocks were skipped", length, err)
	}
}
