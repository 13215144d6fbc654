package reconciler

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// Log is a cluster's events, and the specs that they refer to.
type Log interface {
	LogReader
	// Append stores the events, or fails. Only Replay can tell what a failure stored.
	Append(ctx context.Context, batch []events.Event) error
	PutBlob(ctx context.Context, content []byte) (digest string, err error)
}

// LogReader is a log, or an export of one.
type LogReader interface {
	Replay(ctx context.Context, handle func(events.Event) error) error
	Blob(ctx context.Context, digest string) ([]byte, error)
}

// foldError means that the log holds, or would hold, something that makes no sense.
type foldError struct{ error }

func (e foldError) Unwrap() error { return e.error }

// begin returns a draft on the state, and begins the log if it is empty.
func begin(state *fsm.State) *fsm.Draft {
	draft := &fsm.Draft{State: state, Now: time.Now()}
	if state.Sequence == 0 {
		draft.Record(&fsm.Created{Format: fsm.Format, Log: newLogID()})
	}
	return draft
}

// Reissue gives an imported log a new id.
func Reissue(ctx context.Context, cluster string, log Log, by string) error {
	state, err := Replay(ctx, cluster, log)
	if err != nil {
		return err
	}
	draft := begin(state)
	draft.Record(&fsm.Imported{Request: fsm.Request{By: by}, Log: newLogID()})
	_, err = commit(ctx, draft, log)
	return err
}

// Inherit has a log, empty or imported from a backup, take over its cluster:
// it puts the file in force, and waits for a restore.
func Inherit(ctx context.Context, cluster string, log Log, file File, by string) error {
	state, err := Replay(ctx, cluster, log)
	if err != nil {
		return err
	}
	draft := begin(state)
	file.Approved = true
	reply, err := submit(ctx, draft, log, Request{File: &file, By: by})
	if err == nil && reply.Refusal != "" {
		err = fmt.Errorf("%s: %s", file.Path, reply.Refusal)
	}
	if err != nil {
		return err
	}
	// The log has a say in how the file is admitted, and anyone may have written it.
	if draft.Revision == nil || draft.Revision.Digest != SpecDigest(file.Spec) {
		return fmt.Errorf("the backup's log would stay in force in place of %s, so no reckon has written it; restore another backup", file.Path)
	}
	draft.Record(&fsm.Imported{Request: fsm.Request{By: by}, Log: newLogID(), Inherits: true})
	_, err = commit(ctx, draft, log)
	return err
}

func newLogID() string { return strings.ToLower(rand.Text()[:16]) }

// commit appends what the draft has recorded, and returns it.
func commit(ctx context.Context, draft *fsm.Draft, log Log) ([]events.Event, error) {
	batch, err := draft.Take()
	if err != nil {
		return nil, foldError{err}
	}
	if len(batch) == 0 {
		return nil, nil
	}
	if err := log.Append(ctx, batch); err != nil {
		return nil, fmt.Errorf("append to the log: %w", err)
	}
	return batch, nil
}
