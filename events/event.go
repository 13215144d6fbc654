package events

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Event is one entry of a cluster's log: a CloudEvent 1.0 in its JSON form.
type Event struct {
	// SpecVersion is "1.0".
	SpecVersion string `json:"specversion"`
	// ID is unique within Source. It is the id of the log, a dash and the sequence.
	ID string `json:"id"`
	// Source is "/reckon/<cluster>".
	Source string `json:"source"`
	// Type says what happened, and so what Data holds.
	Type Type `json:"type"`
	// Subject is the name of the node that the event is about, or the cluster's.
	Subject string `json:"subject"`
	// Time is by the clock of the process that recorded it, so only Sequence gives the order.
	Time time.Time `json:"time"`
	// DataContentType is "application/json".
	DataContentType string `json:"datacontenttype"`
	// Sequence is the event's place in the log, from 1 and without gaps. Another log
	// of the cluster may use it again; see [Event.Log].
	Sequence Sequence `json:"sequence"`
	// Revision is the number of the revision in force, or 0 before the first.
	Revision int `json:"revision"`
	// Data is a JSON object. Each [Type] names the struct that decodes it, if one does.
	Data json.RawMessage `json:"data"`
	// DataRef is set if the data was too large for one NATS message. Data then has its long texts cut
	// and its long lists left out. reckon events and the HTTP API give all of it.
	DataRef string `json:"dataref,omitempty"`
}

const sourcePrefix = "/reckon/"

// Source returns the source of a cluster's events.
func Source(cluster string) string { return sourcePrefix + cluster }

// Cluster returns the name of the cluster whose log holds the event.
func (e Event) Cluster() string { return strings.TrimPrefix(e.Source, sourcePrefix) }

// NATSSubject returns the subject that the event is published on:
// reckon.<cluster>.<kind>.<name>.<verb>, where a dot in a name becomes "_".
func (e Event) NATSSubject() string {
	return strings.Join([]string{"reckon", token(e.Cluster()), string(e.Type.Kind()), token(e.Subject), e.Type.Verb()}, ".")
}

// Stream returns the name of the JetStream stream that holds a cluster's log.
func Stream(cluster string) string { return "reckon-" + token(cluster) }

func token(name string) string { return strings.ReplaceAll(name, ".", "_") }

// Sequence is a place in a log. CloudEvents wants its sequence extension to be
// a string that sorts in order, so its text form is padded with zeros.
type Sequence uint64

// MarshalText implements [encoding.TextMarshaler].
func (s Sequence) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%020d", uint64(s)), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Sequence) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 10, 64)
	if err != nil {
		return fmt.Errorf("sequence %q is not a whole number", text)
	}
	*s = Sequence(number)
	return nil
}
