package fsm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reckon/reckon/events"
)

// Draft applies new facts to a state, and collects their events.
type Draft struct {
	*State
	// Now is the time that the events get.
	Now time.Time
	// Motive, while it is set, goes into the requests that are recorded.
	Motive string

	events []events.Event
	err    error
}

// Record applies a fact. An error is kept for [Draft.Take].
func (d *Draft) Record(fact Fact) {
	if d.err != nil {
		return
	}
	if request, ok := fact.(explainable); ok && d.Motive != "" {
		request.explain(d.Motive)
	}
	// The state must hold the very time that a replay will read.
	now := d.Now.UTC().Round(0)
	var data []byte
	if data, d.err = json.Marshal(fact); d.err != nil {
		return
	}
	if d.err = d.apply(fact, now); d.err != nil {
		return
	}
	kind, host := fact.about()
	event := events.Event{
		SpecVersion:     "1.0",
		Source:          events.Source(d.Cluster),
		Type:            kind,
		Subject:         cmp.Or(host.Name, d.Cluster),
		Time:            now,
		DataContentType: "application/json",
		Sequence:        d.Sequence,
		Data:            data,
	}
	if d.Revision != nil {
		event.Revision = d.Revision.Number
	}
	d.events = append(d.events, event)
}

// Take returns the events recorded since it was last called. After an error the state is of no use.
func (d *Draft) Take() ([]events.Event, error) {
	taken := d.events
	d.events = nil
	// Events that are recorded along with a new id bear it too. Under the old one, they would pass for events of the original log.
	for i := range taken {
		taken[i].ID = fmt.Sprintf("%s-%d", d.LogID, taken[i].Sequence)
	}
	return taken, d.err
}
