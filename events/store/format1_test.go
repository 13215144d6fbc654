package store

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

// putPlain stores a blob as format 1 did.
func putPlain(t *testing.T, log *Log, content []byte) {
	t.Helper()
	for index := len(content) / chunkSize; index >= 0; index-- {
		chunk := content[index*chunkSize : min((index+1)*chunkSize, len(content))]
		must(t, log.plain.writeOnce(t.Context(), newMessage(log.plain.subject(chunkName(digestOf(content), index)), "application/octet-stream", chunk)))
	}
}

func wantFormat(t *testing.T, f folder, want string) {
	t.Helper()
	if got, err := os.ReadFile(f.path(formatFile)); err != nil || string(got) != want+"\n" {
		t.Fatalf("the format is %q, %v; want %s", got, err, want)
	}
}

func TestFolderOfFormat1IsReadAsItIsAndSealedByAWriter(t *testing.T) {
	for name, write := range map[string]func(*Log) error{
		"a leader": func(log *Log) error { return log.store.Seal(t.Context(), "prod") },
		"a new blob": func(log *Log) error {
			_, err := log.PutBlob(t.Context(), []byte(sampleBlob))
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := copyOf(t, "testdata/format1")
			daemon := open(t, Options{Dir: string(f), Listen: anyPort, Role: RoleDaemon})
			reader := prod(t, attach(t, daemon))
			wantSample(t, reader)
			wantFormat(t, f, "1")

			must(t, write(prod(t, daemon)))
			wantFormat(t, f, "2")
			wantSample(t, reader)
			wantNowhere(t, string(f), sampleBlob)
			must(t, daemon.Close())
			wantSample(t, prod(t, open(t, Options{Dir: string(f)})))
		})
	}
}

func TestFolderOfFormat1StaysAsItIsWithoutItsKeyFile(t *testing.T) {
	f := copyOf(t, "testdata/format1")
	other := filepath.Join(t.TempDir(), "key")
	s := open(t, Options{Dir: string(f), KeyFile: other})
	wantMessage(t, s.Seal(t.Context(), "prod"), "is missing", "--key-file")
	must(t, createKeyFile(other))
	wantMessage(t, s.Seal(t.Context(), "prod"), "is not the one")
	wantFormat(t, f, "1")
	if got, err := prod(t, s).Blob(t.Context(), digestOf([]byte(sampleBlob))); err != nil || string(got) != sampleBlob {
		t.Fatalf("the blob is %q, %v", got, err)
	}
}

func TestKillAtAnyMomentOfSealingLosesNothingAndLeavesNothingPlain(t *testing.T) {
	const planted, blobs = "a planted secret", 12
	s := open(t, Options{Dir: string(copyOf(t, "testdata/format1"))})
	for i := range blobs {
		putPlain(t, prod(t, s), []byte(planted+rand.Text()+strings.Repeat("x", i/10*chunkSize)))
	}
	must(t, s.Close())

	// The delay grows until a process lives to finish, so the kills cover every step on a machine of any speed.
	for delay, finished := time.Duration(0), false; !finished; delay += ifSoak(delay/4, delay) + time.Millisecond {
		f := copyOf(t, s.folder)
		killAfter(t, "seal", string(f), 2, delay)
		finished = !exists(f.path(clustersDir, "prod", plainKind.name))

		after := open(t, Options{Dir: string(f)})
		for range 2 {
			if got, err := prod(t, after).Verify(t.Context()); err != nil || got.Blobs != blobs+1 {
				t.Fatalf("after a kill at %v, Verify gives %+v, %v", delay, got, err)
			}
			must(t, after.Seal(t.Context(), "prod"))
		}
		must(t, after.Close())
		wantNowhere(t, string(f), planted, sampleBlob)
		if exists(f.path(damagedDir)) {
			t.Fatalf("a kill at %v was taken for damage", delay)
		}
	}
}

func TestPlainStreamThatTheServerHalfDeletedIsRemoved(t *testing.T) {
	f := copyOf(t, "testdata/format1")
	s := open(t, Options{Dir: string(f)})
	must(t, prod(t, s).copyPlainBlobs(t.Context()))
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(f.streamDir(plainKind, "prod"), "meta.inf")))

	s = open(t, Options{Dir: string(f)})
	must(t, s.Seal(t.Context(), "prod"))
	wantSample(t, prod(t, s))
	wantNowhere(t, string(f), sampleBlob)
}

func TestDamagedLogOfFormat1IsSealedAndStaysDamaged(t *testing.T) {
	for _, k := range []kind{eventsKind, plainKind} {
		t.Run(k.name, func(t *testing.T) {
			f := copyOf(t, "testdata/format1")
			edit(t, f.block(k, 1), flipLast)
			found, err := os.ReadFile(f.block(k, 1))
			must(t, err)
			s := open(t, Options{Dir: string(f)})
			err = s.Seal(t.Context(), "prod")
			must(t, s.Close())
			wantNowhere(t, string(f), sampleBlob)
			wantNoticed(t, f)
			if k == eventsKind {
				must(t, err)
				return
			}
			wantDamage(t, err)
			aside, _ := f.setAside(k.stream("prod"))
			if kept, err := withKeyFile(s.keyFile)([]byte(filesIn(t, aside)["msgs/1.blk.age"])); err != nil || !bytes.Equal(kept, found) {
				t.Errorf("the damaged file is not kept as it was found: %v", err)
			}
		})
	}
}

func TestArchiveOfFormat1IsSealedAsItIsImported(t *testing.T) {
	archive, err := os.ReadFile("testdata/format1.jsonl")
	must(t, err)
	s := open(t, Options{Dir: t.TempDir(), KeyFile: "testdata/format1/reckon.key"})
	_, _, err = s.Import(t.Context(), bytes.NewReader(archive), nil)
	must(t, err)
	wantNowhere(t, string(s.folder), sampleBlob)
}

func TestOutsideLogOfFormat1IsSealedUnderAStandby(t *testing.T) {
	var files string
	o := startOutside(t, func(options *server.Options) { files = options.StoreDir })
	leader := o.join()
	log := leader.newLog(clustersDir, "prod")
	for _, stream := range []stream{log.events, log.plain, log.keys} {
		must(t, stream.create(t.Context()))
	}
	_, err := leader.editRoster(t.Context(), func(r *Roster) error {
		r.Format, r.Assignments["prod"] = 1, assignment{}
		return nil
	})
	must(t, err)
	putPlain(t, log, []byte(sampleBlob))
	must(t, log.PutKey(t.Context(), sampleKey, []byte(sampleSecret)))
	must(t, log.Append(t.Context(), span(1, sampleEvents)))
	eventsConfig := func() jetstream.StreamConfig {
		found, err := log.events.open(t.Context())
		must(t, err)
		return found.CachedInfo().Config
	}
	config := eventsConfig()
	config.Discard = jetstream.DiscardOld
	_, err = log.events.js().UpdateStream(t.Context(), config)
	must(t, err)
	standby := prod(t, o.join())
	wantSample(t, standby)

	for range 2 {
		must(t, leader.Seal(t.Context(), "prod"))
	}
	wantSample(t, standby)
	if roster, err := leader.Roster(t.Context()); err != nil || roster.Format != 2 {
		t.Errorf("the roster is %+v, %v", roster, err)
	}
	if eventsConfig().Discard != jetstream.DiscardNew {
		t.Error("a size limit would drop old events")
	}
	// The server removes a deleted stream's files in the background.
	must(t, await(t.Context(), func() (bool, error) {
		left, err := filepath.Glob(filepath.Join(files, "jetstream/*/streams/*"+plainKind.stream("prod")))
		return len(left) == 0, err
	}))
	o.Shutdown()
	wantNowhere(t, files, sampleBlob)
}
