package store

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/events"
)

// disk is a small filesystem with a state folder on it.
type disk struct {
	t     *testing.T
	mount string
}

func newDisk(t *testing.T) disk {
	t.Helper()
	mount := t.TempDir()
	if err := syscall.Mount("tmpfs", mount, "tmpfs", 0, "size=4m"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("cannot mount a tmpfs: %v", err)
		}
		t.Skipf("a full disk is made with a tmpfs, and mounting one needs root: %v", err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(mount, syscall.MNT_DETACH)) })
	return disk{t, mount}
}

func (d disk) options() Options {
	return Options{Dir: filepath.Join(d.mount, "state"), Listen: anyPort, Role: RoleDaemon}
}

// fill leaves that many bytes free.
func (d disk) fill(free int) {
	filler := filepath.Join(d.mount, "filler")
	wantIs(d.t, os.WriteFile(filler, make([]byte, 4<<20), 0o600), syscall.ENOSPC)
	info, err := os.Stat(filler)
	must(d.t, err)
	must(d.t, os.Truncate(filler, info.Size()-int64(free)))
}

func (d disk) makeRoom() { must(d.t, os.Remove(filepath.Join(d.mount, "filler"))) }

func TestFullDiskRefusesWritesUntilThereIsRoom(t *testing.T) {
	d := newDisk(t)
	s := open(t, d.options())
	log := prod(t, s)
	fillSample(t, log)

	d.fill(0)
	wantIs(t, log.Append(t.Context(), span(sampleEvents+1, sampleEvents+1)), ErrFull)
	wantIs(t, log.PutKey(t.Context(), "new", nil), ErrFull)
	_, err := log.PutBlob(t.Context(), []byte("new"))
	wantIs(t, err, ErrFull)
	_, err = s.CreateLog(t.Context(), "staging")
	wantIs(t, err, ErrFull)
	wantSample(t, log)

	d.makeRoom()
	must(t, log.Append(t.Context(), span(sampleEvents+1, sampleEvents+5)))
	wantEvents(t, log, sampleEvents+5)
}

func TestStoreOnFullDiskCanBeOpenedAndRead(t *testing.T) {
	d := newDisk(t)
	s := open(t, d.options())
	fillSample(t, prod(t, s))
	d.fill(0)
	must(t, s.Close())

	d.fill(0)
	wantSample(t, prod(t, open(t, d.options())))
}

// The disk can also fill between the check for room and the write.
func TestStoreRecoversFromWriteThatRanOutOfRoom(t *testing.T) {
	const page, eventSize = 4 << 10, 16 << 10
	for name, c := range map[string]struct{ events, free int }{
		"lone event":           {1, page},
		"batch being staged":   {8, 4 * eventSize},
		"batch half-committed": {8, 13 * eventSize},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			s := open(t, d.options())
			log := prod(t, s)
			fillSample(t, log)
			control := subscribe(t, s.Conn(), "reckon-control.>")

			batch := span(sampleEvents+1, sampleEvents+c.events)
			var messages []*nats.Msg
			for i := range batch {
				batch[i].ID = strings.Repeat("x", eventSize)
				messages = append(messages, log.message(batch[i], encode(t, batch[i])))
			}
			d.fill(c.free)
			if _, err := log.events.supervisedPublish(t.Context(), messages); err == nil {
				t.Fatal("the write found room")
			}
			wantIs(t, log.Append(t.Context(), batch), ErrFull)
			if got, err := replayed(t, log); !errors.Is(err, ErrFull) && len(got) != sampleEvents {
				t.Fatalf("with no room, Replay gives %d events, %v", len(got), err)
			}

			d.makeRoom()
			got, err := replayed(t, log)
			must(t, err)
			if len(got) == sampleEvents {
				must(t, log.Append(t.Context(), batch))
			} else if len(got) != sampleEvents+c.events {
				t.Fatalf("Replay gives %d events: part of the batch", len(got))
			}
			last := sampleEvents + c.events + 1
			must(t, log.Append(t.Context(), span(last, last)))

			must(t, attach(t, s).Conn().Publish("reckon-control.ping", nil))
			_, err = control.NextMsg(patience)
			must(t, err)

			must(t, s.Close())
			if got, err := prod(t, open(t, d.options())).Verify(t.Context()); err != nil || got.Events != last {
				t.Errorf("after a restart the log has %+v, %v; want %d events", got, err, last)
			}
		})
	}
}

func encode(t *testing.T, event events.Event) []byte {
	t.Helper()
	data, err := json.Marshal(event)
	must(t, err)
	return data
}
