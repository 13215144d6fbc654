package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
)

func TestEventOfAnySizeIsStoredAndReadBackWhole(t *testing.T) {
	s := openDaemon(t)
	log, batch := prod(t, s), span(1, 3)
	var err error
	batch[1].Data, err = json.Marshal(map[string]any{
		"action": "finish-run", "error": "it begins so" + strings.Repeat("\x00é", 1<<20),
		"untried": slices.Repeat([]string{strings.Repeat("x", 400)}, 5000),
	})
	must(t, err)
	must(t, log.Append(t.Context(), batch))
	must(t, log.Append(t.Context(), batch))

	wantWhole := func(how string, got events.Event) {
		t.Helper()
		if !bytes.Equal(got.Data, batch[1].Data) || got.DataRef != "" {
			t.Errorf("%s gives %d of %d bytes, and the reference %q", how, len(got.Data), len(batch[1].Data), got.DataRef)
		}
	}
	all, err := replayed(t, log)
	must(t, err)
	wantWhole("a replay", all[1])

	var got events.Event
	enough := errors.New("enough")
	take := func(event events.Event) error { got = event; return enough }
	wantIs(t, log.Follow(t.Context(), 1, take), enough)
	wantWhole("following", got)

	var archive bytes.Buffer
	_, err = log.Export(t.Context(), &archive)
	must(t, err)
	other := open(t, Options{Dir: t.TempDir(), KeyFile: log.store.keyFile})
	_, _, err = other.Import(t.Context(), bytes.NewReader(archive.Bytes()), nil)
	must(t, err)
	all, err = replayed(t, prod(t, other))
	must(t, err)
	wantWhole("an import", all[1])

	wantIs(t, events.Subscribe(t.Context(), s.Conn(), "prod", take, events.From(2)), enough)
	var action events.Action
	must(t, json.Unmarshal(got.Data, &action))
	if got.DataRef == "" || action.Action != "finish-run" || !strings.HasPrefix(action.Error, "it begins so") {
		t.Errorf("a subscriber gets the reference %q and %.100s", got.DataRef, got.Data)
	}
}
