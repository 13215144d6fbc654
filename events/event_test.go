package events_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"pgregory.net/rapid"

	"github.com/reckon/reckon/events"
)

const healthyJSON = `{"specversion":"1.0","id":"a-7","source":"/reckon/prod","type":"reckon.member.healthy",` +
	`"subject":"cp1.example.com","time":"2030-01-02T03:04:05Z","datacontenttype":"application/json",` +
	`"sequence":"00000000000000000007","revision":2,"data":{"to":"healthy"}}`

var healthy = events.Event{
	SpecVersion:     "1.0",
	ID:              "a-7",
	Source:          events.Source("prod"),
	Type:            events.MemberHealthy,
	Subject:         "cp1.example.com",
	Time:            time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC),
	DataContentType: "application/json",
	Sequence:        7,
	Revision:        2,
	Data:            json.RawMessage(`{"to":"healthy"}`),
}

func TestEventEncodesAsCloudEvent(t *testing.T) {
	got, err := json.Marshal(healthy)
	if err != nil || string(got) != healthyJSON {
		t.Errorf("got %s, %v\nwant %s", got, err, healthyJSON)
	}
}

func TestUnknownFieldsAreIgnored(t *testing.T) {
	var got events.Event
	if err := json.Unmarshal([]byte(`{"later":true,`+healthyJSON[1:]), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(healthy, got); diff != "" {
		t.Error(diff)
	}
}

func TestSubjectNamesClusterKindNameAndVerb(t *testing.T) {
	if got, want := healthy.NATSSubject(), "reckon.prod.member.cp1_example_com.healthy"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnyLegalNameGivesFiveTokensWithoutWildcards(t *testing.T) {
	const label = `[a-z0-9]([a-z0-9-]{0,20}[a-z0-9])?`
	name := rapid.StringMatching(label + `(\.` + label + `){0,4}`)
	types := rapid.SampledFrom([]events.Type{events.MemberMember, events.ActionFailed, events.ClusterQuorumLost})

	rapid.Check(t, func(t *rapid.T) {
		cluster, node := name.Draw(t, "cluster"), name.Draw(t, "node")
		event := events.Event{Source: events.Source(cluster), Subject: node, Type: types.Draw(t, "type")}

		subject := event.NATSSubject()
		tokens := strings.Split(subject, ".")
		if len(tokens) != 5 || !server.IsValidPublishSubject(subject) {
			t.Fatalf("%q is not a literal subject of five tokens", subject)
		}
		if back := strings.ReplaceAll(tokens[3], "_", "."); back != node {
			t.Errorf("the subject names %q, not %q", back, node)
		}
		if got := "reckon." + tokens[2] + "." + tokens[4]; got != string(event.Type) {
			t.Errorf("the subject has the type %s, not %s", got, event.Type)
		}
		if got := events.Stream(cluster); got != "reckon-"+tokens[1] {
			t.Errorf("the stream %s does not go with %s", got, subject)
		}
	})
}

func TestSequenceTextSortsInOrderAndReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := events.Sequence(rapid.Uint64().Draw(t, "a")), events.Sequence(rapid.Uint64().Draw(t, "b"))
		aText, _ := a.MarshalText()
		bText, _ := b.MarshalText()
		if (a < b) != (string(aText) < string(bText)) {
			t.Errorf("%s and %s sort out of order", aText, bText)
		}
		var back events.Sequence
		if err := back.UnmarshalText(aText); err != nil || back != a {
			t.Errorf("%d read back as %d, %v", a, back, err)
		}
	})
}

func TestSequenceMustBeWholeNumber(t *testing.T) {
	for _, text := range []string{"", "-1", "1.5", "x", "18446744073709551616"} {
		if err := new(events.Sequence).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}
