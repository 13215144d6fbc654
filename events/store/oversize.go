package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/reckon/reckon/events"
)

const (
	// maxEventSize leaves room for headers in a NATS message of 1 MiB.
	maxEventSize = 1<<20 - 4<<10
	// dataRefPrefix comes before the digest of the blob that holds an event's data.
	dataRefPrefix = "sha256:"
)

// encode returns an event as it is stored. If that would not fit one message, its data goes into
// a blob, and the event keeps a short form of it. So no list of hosts and no text makes an event too large.
func (l *Log) encode(ctx context.Context, event events.Event) ([]byte, error) {
	encoded, err := json.Marshal(event)
	if err != nil || len(encoded) <= maxEventSize {
		return encoded, err
	}
	digest, err := l.PutBlob(ctx, event.Data)
	if err != nil {
		return nil, err
	}
	event.DataRef = dataRefPrefix + digest
	if event.Data, err = abridge(event.Data, maxEventSize/2); err != nil {
		return nil, err
	}
	if encoded, err = json.Marshal(event); len(encoded) > maxEventSize {
		return nil, fmt.Errorf("it takes %d bytes without its data, and the most is %d", len(encoded), maxEventSize)
	}
	return encoded, err
}

// abridge gives each field of an object an equal share of the size. A text that needs more is cut, and anything else left out.
func abridge(object json.RawMessage, size int) (json.RawMessage, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	share := size / max(len(fields), 1)
	kept := map[string]any{}
	for name, value := range fields {
		var text string
		if len(value) <= share {
			kept[name] = value
		} else if json.Unmarshal(value, &text) == nil {
			// JSON takes up to six bytes for one.
			kept[name] = strings.ToValidUTF8(text[:min(len(text), share/6)], "") + "…"
		}
	}
	return json.Marshal(kept)
}

// whole returns a handler that gives each event all of its data first.
func whole(ctx context.Context, blob func(context.Context, string) ([]byte, error), handle func(events.Event) error) func(events.Event) error {
	return func(event events.Event) error {
		if event.DataRef != "" {
			data, err := blob(ctx, strings.TrimPrefix(event.DataRef, dataRefPrefix))
			if err != nil {
				return fmt.Errorf("read the data of event %d: %w", event.Sequence, err)
			}
			event.Data, event.DataRef = data, ""
		}
		return handle(event)
	}
}
