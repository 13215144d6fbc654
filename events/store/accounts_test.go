package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
)

func connectReader(t *testing.T, s *Store) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect(s.URL(), nats.UserInfo(s.Reader().User, s.Reader().Password),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func subscribe(t *testing.T, conn *nats.Conn, subject string) *nats.Subscription {
	t.Helper()
	subscription, err := conn.SubscribeSync(subject)
	must(t, err)
	must(t, conn.Flush())
	return subscription
}

func TestConnectionNeedsCredentials(t *testing.T) {
	s := openDaemon(t)
	for _, user := range []Credentials{{}, {User: "reader"}, {User: "operator", Password: s.Reader().Password}} {
		_, err := nats.Connect(s.URL(), nats.UserInfo(user.User, user.Password))
		wantIs(t, err, nats.ErrAuthorization)
	}
}

func TestPlainSubscriberSeesCommittedEventsOnly(t *testing.T) {
	s := openDaemon(t)
	subscription := subscribe(t, connectReader(t, s), "reckon.>")
	log := prod(t, s)

	must(t, log.Append(t.Context(), span(1, 1)))
	wantIs(t, log.Append(t.Context(), span(7, 7)), ErrFenced)
	wantIs(t, log.Append(t.Context(), span(7, 9)), ErrFenced)
	must(t, log.Append(t.Context(), span(2, 4)))

	for _, want := range span(1, 4) {
		message, err := subscription.NextMsg(patience)
		must(t, err)
		var got events.Event
		must(t, json.Unmarshal(message.Data, &got))
		if got.ID != want.ID || message.Subject != want.NATSSubject() || message.Header.Get("Content-Type") != "application/cloudevents+json" {
			t.Fatalf("got %s on %s with %v, want %s on %s", got.ID, message.Subject, message.Header, want.ID, want.NATSSubject())
		}
	}
}

func TestReaderSeesNoStreamButEvents(t *testing.T) {
	s := openDaemon(t)
	fillSample(t, prod(t, s))
	js, err := jetstream.New(connectReader(t, s))
	must(t, err)

	var names []string
	for name := range js.StreamNames(t.Context()).Name() {
		names = append(names, name)
	}
	if !slices.Equal(names, []string{events.Stream("prod")}) {
		t.Errorf("the reader sees %v", names)
	}
	for _, k := range []kind{blobsKind, keysKind} {
		_, err := js.Stream(t.Context(), k.stream("prod"))
		wantIs(t, err, jetstream.ErrStreamNotFound)
		_, err = js.CreateConsumer(t.Context(), k.stream("prod"), jetstream.ConsumerConfig{})
		wantIs(t, err, jetstream.ErrStreamNotFound)
	}
}

func TestReaderIsRefusedOtherSubjects(t *testing.T) {
	s := openDaemon(t)
	for _, subject := range []string{">", "reckon-control.>", "reckon-append.>", "reckon-key.>", "$JS.API.>"} {
		reader := connectReader(t, s)
		subscribe(t, reader, subject)
		wantIs(t, reader.LastError(), nats.ErrPermissionViolation)
	}
	for _, subject := range []string{"reckon.prod.host.cp1.observed", "reckon-append.prod.host.cp1.observed", "reckon-control.pause"} {
		reader := connectReader(t, s)
		must(t, reader.Publish(subject, nil))
		must(t, reader.Flush())
		wantIs(t, reader.LastError(), nats.ErrPermissionViolation)
	}
}

func TestReaderCannotChangeStreams(t *testing.T) {
	s := openDaemon(t)
	prod(t, s)
	reader := connectReader(t, s)
	for _, verb := range []string{"CREATE", "UPDATE", "DELETE", "PURGE", "MSG.DELETE"} {
		_, err := reader.Request("$JS.API.STREAM."+verb+".reckon-prod", nil, patience)
		wantIs(t, err, nats.ErrNoResponders)
	}
}

func TestServersAnswersToReaderStayWithReaders(t *testing.T) {
	s := openDaemon(t)
	log := prod(t, s)
	fillSample(t, log)
	control := subscribe(t, s.Conn(), "reckon-control.>")
	reader := connectReader(t, s)
	inboxes := subscribe(t, reader, "_INBOX.>")

	for i, subject := range []string{"reckon-append.prod.host.cp1.observed", "reckon-key.prod.other", "reckon-control.pause"} {
		must(t, reader.PublishRequest("$JS.API.STREAM.INFO.reckon-prod", subject, nil))
		push := fmt.Sprintf(`{"stream_name":"reckon-prod","config":{"deliver_subject":%q,"ack_policy":"none"}}`, subject)
		must(t, reader.PublishRequest(fmt.Sprintf("$JS.API.CONSUMER.CREATE.reckon-prod.push%d", i), "_INBOX.mine", []byte(push)))
		_, err := inboxes.NextMsg(patience)
		must(t, err)
	}

	wantSample(t, log) // This also sends the operator many answers.
	must(t, reader.Flush())
	for name, subscription := range map[string]*nats.Subscription{"the daemon": control, "the reader": inboxes} {
		if count, _, _ := subscription.Pending(); count > 0 {
			t.Errorf("%s got %d messages of the other's", name, count)
		}
	}
}
