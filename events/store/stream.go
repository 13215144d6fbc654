package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// kind is one of the three streams that each cluster has.
type kind struct {
	name          string
	account       account
	streamPrefix  string
	subjectPrefix string // of the subjects that writes go to
}

var (
	eventsKind = kind{"events", accountEvents, "reckon-", "reckon-append"}
	blobsKind  = kind{"revisions", accountVault, "reckon_revisions-", "reckon-revision"}
	keysKind   = kind{"keys", accountVault, "reckon_keys-", "reckon-key"}

	// plainKind is what format 1 has in place of blobsKind.
	plainKind = kind{"blobs", accountVault, "reckon_blobs-", "reckon-blob"}

	kinds = []kind{eventsKind, blobsKind, keysKind, plainKind}
)

func token(cluster string) string { return strings.ReplaceAll(cluster, ".", "_") }

func (k kind) stream(cluster string) string { return k.streamPrefix + token(cluster) }

// cluster is the inverse of stream.
func (k kind) cluster(stream string) (string, bool) {
	name, ok := strings.CutPrefix(stream, k.streamPrefix)
	name = strings.ReplaceAll(name, "_", ".")
	return name, ok && clusterName.MatchString(name)
}

// stream is an append-only JetStream stream together with its mark.
//
// Blobs and keys use this too, not JetStream's object and key-value buckets.
// Those delete and replace, so a count could not tell whether they are whole.
type stream struct {
	store   *Store
	kind    kind
	cluster string
	mark    mark
}

func (s stream) js() jetstream.JetStream { return s.store.js[s.kind.account] }
func (s stream) name() string            { return s.kind.stream(s.cluster) }

// subject returns the subject that a write goes to.
func (s stream) subject(rest string) string {
	return s.kind.subjectPrefix + "." + token(s.cluster) + "." + rest
}

// eventSubjects matches the subjects that the cluster's events are stored under.
func eventSubjects(cluster string) string { return "reckon." + token(cluster) + ".>" }

func (s stream) create(ctx context.Context) (err error) {
	config := jetstream.StreamConfig{
		Name:       s.name(),
		Subjects:   []string{s.subject(">")},
		Storage:    jetstream.FileStorage,
		DenyDelete: true,
		DenyPurge:  true,
		// No write has a message id. At its start, the server would search the last two minutes for them.
		Duplicates: time.Second,
	}
	if s.kind == eventsKind {
		// A subscriber to a stream's own subjects also sees the writes that it
		// refuses. So events come in on others, and go out once they are stored.
		public := eventSubjects(s.cluster)
		config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: s.subject(">"), Destination: public}
		config.RePublish = &jetstream.RePublish{Source: public, Destination: public}
		config.AllowAtomicPublish = true
	}
	if config.Replicas, err = s.store.replicas(ctx); err != nil {
		return err
	}
	if err := s.store.createStream(ctx, s.kind.account, config); err != nil {
		return err
	}
	return s.mark.create(ctx)
}

// delete sends a request only for a stream that is there while the caller
// may still delete it, since one that landed late would take a successor's log.
func (s stream) delete(ctx context.Context, mayDelete func() bool) error {
	_, err := ask(ctx, s.store, func(ctx context.Context) (struct{}, error) {
		if _, err := s.js().Stream(ctx, s.name()); errors.Is(err, jetstream.ErrStreamNotFound) || isTransient(err) && s.store.shared {
			return struct{}{}, err
		}
		if !mayDelete() {
			return struct{}{}, ErrLeaseLost
		}
		return struct{}{}, s.js().DeleteStream(ctx, s.name())
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}

// codeStreamOffline is the server's answer about a stream whose settings it cannot make sense of.
const codeStreamOffline jetstream.ErrorCode = 10194

// open returns the stream as it is now, if it has no gap and reaches its mark.
func (s stream) open(ctx context.Context) (jetstream.Stream, error) {
	if err := s.store.restartIfFailed(ctx); err != nil {
		return nil, err
	}
	// The mark comes first: read later, a write in between would put it ahead.
	promised, err := s.mark.read(ctx)
	if err != nil {
		return nil, s.explainMark(err)
	}
	found, err := s.store.find(ctx, s.kind.account, s.name())
	if errors.Is(err, jetstream.ErrStreamNotFound) || hasCode(err, codeStreamOffline) {
		if aside, ok := s.store.folder.setAside(s.name()); ok && !s.store.shared {
			return nil, s.damage("the files of its %s are cut short or altered, and were set aside as found in %s", s.kind.name, aside)
		}
		return nil, s.damage("the stream of its %s, %s, is missing or unreadable", s.kind.name, s.name())
	}
	if err != nil {
		return nil, fmt.Errorf("open the %s of %s: %w", s.kind.name, s.cluster, err)
	}
	state := found.CachedInfo().State
	if expected := max(promised, state.LastSeq); state.Msgs < expected {
		return nil, s.damage("the stream of its %s holds %d of %d messages", s.kind.name, state.Msgs, expected)
	}
	return found, nil
}

// get returns the message on a subject, or nil if there is none.
func (s stream) get(ctx context.Context, from jetstream.Stream, rest string) (*jetstream.RawStreamMsg, error) {
	message, err := s.store.getLast(ctx, from, s.subject(rest))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil // What absence means is for the caller to say.
	}
	return message, err
}

func (s *Store) getLast(ctx context.Context, from jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	return ask(ctx, s, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return from.GetLastMsgForSubject(ctx, subject)
	})
}

func (s stream) getAt(ctx context.Context, from jetstream.Stream, sequence uint64) (*jetstream.RawStreamMsg, error) {
	return ask(ctx, s.store, func(ctx context.Context) (*jetstream.RawStreamMsg, error) { return from.GetMsg(ctx, sequence) })
}

// list returns, sorted, the first token of each subject that matches the pattern.
func (s stream) list(ctx context.Context, pattern string) ([]string, error) {
	found, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	subjects, err := s.store.subjectsOf(ctx, found, s.subject(pattern))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, subject := range slices.Sorted(maps.Keys(subjects)) {
		name, _, _ := strings.Cut(strings.TrimPrefix(subject, s.subject("")), ".")
		names = append(names, name)
	}
	return names, nil
}

func (s stream) raiseMark(ctx context.Context, count uint64) error {
	return s.explainMark(s.mark.raise(ctx, count))
}

func (s stream) explainMark(err error) error {
	if errors.Is(err, errBadMark) {
		return s.damage("the count of its %s, %s, is missing or unreadable", s.kind.name, s.mark)
	}
	return explainFull(string(s.store.folder), err)
}

func (s stream) damage(format string, args ...any) error {
	damage := &DamageError{Cluster: s.cluster, Problem: fmt.Sprintf(format, args...)}
	if !s.store.shared {
		damage.Dir = string(s.store.folder)
	}
	return damage
}

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	answer, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, answer.ErrorCode)
}
