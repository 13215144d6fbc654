package store

import (
	"bytes"
	"errors"
	"testing"

	"filippo.io/age"
	"github.com/nats-io/nats.go/jetstream"
)

func TestResealedArchiveOpensWithTheNewKeyAlone(t *testing.T) {
	archive, keyFile := sampleArchive(t)
	old, err := ReadKeyFile(keyFile)
	must(t, err)
	successor := open(t, Options{Dir: t.TempDir()})
	key, err := successor.KeyFile(t.Context())
	must(t, err)
	var resealed bytes.Buffer
	must(t, Reseal(&resealed, bytes.NewReader(archive), []age.Identity{old}, key.Recipient()))

	if _, err := OpenArchive(bytes.NewReader(resealed.Bytes()), old); !errors.Is(err, errOtherKey) {
		t.Errorf("with the old key: got %v", err)
	}
	if opened, err := OpenArchive(bytes.NewReader(resealed.Bytes()), key); err != nil || opened.Summary != sampleSummary {
		t.Errorf("with the new key: got %+v, %v", opened, err)
	}
	_, _, err = successor.Import(t.Context(), bytes.NewReader(resealed.Bytes()), nil)
	must(t, err)
	wantSample(t, prod(t, successor))
}

func TestArchiveCannotHaveItsEventsPublishedOnASubject(t *testing.T) {
	var archive bytes.Buffer
	header := archiveHeader{Format: archiveFormat, Cluster: "prod", Consumers: []jetstream.ConsumerConfig{{Durable: "pull"}, {Durable: "push", DeliverSubject: "elsewhere"}}}
	_, err := writeArchive(&archive, header, func(func(entry) error) error { return nil })
	must(t, err)
	s := open(t, Options{Dir: t.TempDir()})
	_, _, err = s.Import(t.Context(), bytes.NewReader(archive.Bytes()), nil)
	must(t, err)
	log := prod(t, s)
	found, err := log.events.js().Stream(t.Context(), log.events.name())
	must(t, err)
	if got := found.CachedInfo().State.Consumers; got != 1 {
		t.Errorf("there are %d consumers, want only the one that pulls", got)
	}
}
