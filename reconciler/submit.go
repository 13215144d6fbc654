package reconciler

import (
	"context"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
)

// File is a reading of a cluster file.
type File struct {
	Path string `json:"path"`
	// Spec is nil for an invalid file, and Problem then says why.
	Spec    *config.Cluster `json:"spec,omitempty"`
	Problem string          `json:"problem,omitempty"`
	Message string          `json:"message,omitempty"`
	// HostKeys are those that the operator accepted on being shown them.
	HostKeys []HostKey `json:"hostKeys,omitempty"`

	// See [admit.Submission].
	Watched  bool        `json:"watched,omitempty"`
	Previous fsm.Digest  `json:"previous,omitempty"`
	Tail     config.Tail `json:"tail,omitzero"`
	CutFile  string      `json:"cutFile,omitempty"`
	Approved bool        `json:"approved,omitempty"`
}

func (f *File) submission(by string) admit.Submission {
	record := fsm.RevisionRecord{Revision: events.Revision{Source: f.Path, By: by, Message: f.Message}, Digest: SpecDigest(f.Spec), Spec: f.Spec}
	if stored, apart := splitSpec(f.Spec); len(apart) > 0 {
		record.Stored = fsm.DigestOf(stored)
	}
	return admit.Submission{RevisionRecord: record, Watched: f.Watched, Previous: f.Previous, Tail: f.Tail, CutFile: f.CutFile, Approved: f.Approved}
}

func submit(ctx context.Context, d *fsm.Draft, log Log, request Request) (Reply, error) {
	file := request.File
	submission := file.submission(request.By)
	fact, refusal := admit.Revision(d.State, submission)
	if refusal != nil {
		// Whoever applies a file is told. A watched file has only the log to tell.
		if file.Watched {
			reject(d, request, refusal.Error())
		}
		return Reply{Refusal: refusal.Error()}, nil
	}
	if fact != nil {
		if err := storeSpec(ctx, log, d.State, file.Spec); err != nil {
			return Reply{}, err
		}
		d.Record(fact)
	}
	if d.Held != nil && d.Held.Digest == submission.Digest {
		return Reply{Held: new(d.Held.Revision)}, nil
	}
	trustKeys(d, file.HostKeys, request.By)
	if !file.Watched && admit.WorthRetrying(d.State) {
		// To apply again is to ask for another try.
		d.Record(&fsm.Retried{Request: fsm.Request{By: request.By}})
	}
	return Reply{}, nil
}

func reject(d *fsm.Draft, request Request, why string) {
	if last := d.Rejected; last == nil || last.Source != request.File.Path || last.Reason != why {
		d.Record(&fsm.RevisionRejected{Revision: events.Revision{Source: request.File.Path, By: request.By, Reason: why}})
	}
}
