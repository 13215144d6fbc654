package main

import (
	"bufio"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

func TestPrintsOneLineAnEvent(t *testing.T) {
	daemon, err := store.Open(t.Context(), store.Options{Dir: t.TempDir(), Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = daemon.Close() })
	log, err := daemon.CreateLog(t.Context(), "prod")
	if err != nil {
		t.Fatal(err)
	}
	err = log.Append(t.Context(), []events.Event{{
		Source: events.Source("prod"), Sequence: 1, Type: events.MemberHealthy, Subject: "cp1",
		Time: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("NATS_URL", daemon.URL())
	t.Setenv("NATS_USER", daemon.Reader().User)
	t.Setenv("NATS_PASSWORD", daemon.Reader().Password)
	t.Setenv("RECKON_CLUSTER", "prod")

	output, out := io.Pipe()
	go func() { out.CloseWithError(run(t.Context(), out)) }()

	got, err := bufio.NewReader(output).ReadString('\n')
	if want := "1 2030-01-02T03:04:05Z reckon.member.healthy cp1\n"; got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestSaysHowToSetItsEnvironment(t *testing.T) {
	t.Setenv("NATS_URL", "")
	if err := run(t.Context(), io.Discard); err == nil || !strings.Contains(err.Error(), "reckon env") {
		t.Errorf("got %v, want a pointer to reckon env", err)
	}
}
