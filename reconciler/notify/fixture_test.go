package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
)

// site is a cluster's log, and a notifier that notes its waits and cuts them short.
type site struct {
	// ahead is added to the time of each new event.
	ahead time.Duration
	*testing.T
	store    *store.Store
	log      *store.Log
	logID    string
	last     events.Sequence
	keyFile  string
	notifier *Notifier

	mu    sync.Mutex
	waits []time.Duration
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, logID: "first", keyFile: filepath.Join(t.TempDir(), "key"), notifier: New(nil, zerolog.Nop())}
	s.openStore()
	var err error
	s.log, err = s.store.CreateLog(t.Context(), "prod")
	s.must(err)
	s.add(events.ClusterCreated, struct{}{})
	return s
}

func (s *site) openStore() {
	opened, err := store.Open(s.Context(), store.Options{Dir: s.TempDir(), KeyFile: s.keyFile})
	s.must(err)
	s.Cleanup(func() { _ = opened.Close() })
	s.store = opened
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func eventOf(t events.Type, data any) events.Event {
	encoded, _ := json.Marshal(data)
	return events.Event{SpecVersion: "1.0", Source: events.Source("prod"), Subject: "prod", Type: t, Time: time.Now(), Data: encoded}
}

func (s *site) add(t events.Type, data any) events.Sequence {
	s.Helper()
	return s.addAbout("prod", t, data)
}

func (s *site) addAbout(subject string, t events.Type, data any) events.Sequence {
	s.Helper()
	event := eventOf(t, data)
	event.Subject, event.Time = subject, event.Time.Add(s.ahead)
	s.last++
	event.ID, event.Sequence = fmt.Sprintf("%s-%d", s.logID, s.last), s.last
	s.must(s.log.Append(s.Context(), []events.Event{event}))
	s.notifier.Notice(event)
	return s.last
}

// alarm adds one of the default events.
func (s *site) alarm() events.Sequence { return s.add(events.ClusterQuorumLost, struct{}{}) }

func (s *site) revise(receivers ...config.Receiver) events.Sequence {
	spec, err := json.Marshal(config.Cluster{Notifications: receivers})
	s.must(err)
	digest, err := s.log.PutBlob(s.Context(), spec)
	s.must(err)
	return s.add(events.RevisionAccepted, fsm.RevisionRecord{Digest: fsm.Digest(digest)})
}

func (s *site) run() (stop func()) {
	n := New(nil, zerolog.Nop())
	n.sleep = func(ctx context.Context, wait time.Duration) error {
		s.mu.Lock()
		s.waits = append(s.waits, wait)
		s.mu.Unlock()
		return sleep(ctx, time.Millisecond)
	}
	s.notifier = n
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx, s.log) })
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func (s *site) eventually(what string, met func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain for %s; the report is %+v", what, s.notifier.Report())
		}
	}
}

// hook is a receiver on loopback.
type hook struct {
	config.Receiver
	mu    sync.Mutex
	taken []events.Sequence
}

func secretOf(t *testing.T, value string) config.Secret {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(value), 0o600); err != nil {
		t.Fatal(err)
	}
	return config.Secret{File: path}
}

// newHook takes each event for which answer, if there is one, returns 200.
func (s *site) newHook(name string, answer func(events.Event, http.Header) int) *hook {
	h := &hook{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event events.Event
		body, _ := io.ReadAll(r.Body)
		code := http.StatusOK
		if json.Unmarshal(body, &event) != nil || event.SpecVersion == "" {
			code = http.StatusBadRequest
		} else if answer != nil {
			code = answer(event, w.Header())
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if w.WriteHeader(code); code == http.StatusOK {
			h.taken = append(h.taken, event.Sequence)
		}
	}))
	s.Cleanup(server.Close)
	h.Receiver = config.Receiver{Name: name, URL: secretOf(s.T, server.URL)}
	return h
}

// wantTaken waits until the hook's position is at the last of the events, and fails if it has taken any but them.
func (s *site) wantTaken(h *hook, want ...events.Sequence) {
	s.Helper()
	s.eventually(fmt.Sprint("events ", want), func() bool {
		positions, err := s.log.Positions(s.Context())
		s.must(err)
		return positions[h.Name].ID == fmt.Sprintf("%s-%d", s.logID, want[len(want)-1])
	})
	h.mu.Lock()
	defer h.mu.Unlock()
	if !slices.Equal(h.taken, want) {
		s.Fatalf("%s has taken the events %v, want %v", h.Name, h.taken, want)
	}
}
