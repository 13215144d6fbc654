package reconciler

import (
	"context"
	"errors"
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// Op is what a request asks for.
type Op string

// The operations. The empty one changes nothing.
const (
	OpSubmit        Op = "submit"
	OpReject        Op = "reject"
	OpApprove       Op = "approve"
	OpPause         Op = "pause"
	OpResume        Op = "resume"
	OpRetry         Op = "retry"
	OpTrust         Op = "trust"
	OpDrain         Op = "drain"
	OpUncordon      Op = "uncordon"
	OpDestroy       Op = "destroy"
	OpIssue         Op = "issue"
	OpBackup        Op = "backup"
	OpRestore       Op = "restore"
	OpCancelRestore Op = "cancel-restore"
	OpRotate        Op = "rotate-ca"
	OpReboot        Op = "reboot"
	OpRun           Op = "run"
)

// Request is something that an operator, or the watcher of a file, asks of a cluster.
type Request struct {
	Op Op     `json:"op,omitempty"`
	By string `json:"by,omitempty"`
	// Message is the reason that they gave. A file has its own.
	Message string `json:"message,omitempty"`
	// Look asks for a look at every host now.
	Look bool `json:"look,omitempty"`

	// File is what OpSubmit offers, or OpReject reports as invalid.
	File *File `json:"file,omitempty"`
	// Adoption has OpSubmit take over the running cluster that the file describes.
	Adoption *plan.Adoption `json:"adoption,omitempty"`
	// Revision is what OpApprove releases.
	Revision int `json:"revision,omitempty"`
	// Nodes is who OpTrust, OpDrain, OpUncordon, OpReboot and OpRun are about.
	Nodes plan.Selector `json:"nodes,omitzero"`
	// Tags picks the tasks of OpRun.
	Tags plan.Tags `json:"tags,omitzero"`
	// Force lets OpDrain override disruption budgets and bare pods.
	Force bool `json:"force,omitempty"`
	// Fingerprint is the host key that OpTrust accepts. Empty means the one on offer.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Certificate is what OpIssue records.
	Certificate *events.Certificate `json:"certificate,omitempty"`
	// Snapshot is what OpRestore restores, and Off names the hosts that the operator vouches to be powered off.
	Snapshot *plan.Snapshot `json:"snapshot,omitempty"`
	Off      []string       `json:"off,omitempty"`
	// CA is what OpRotate replaces. KeepOld stops it while the old one is still trusted.
	CA      fsm.CA `json:"ca,omitempty"`
	KeepOld bool   `json:"keepOld,omitempty"`
}

// File is a reading of a cluster file.
type File struct {
	Path string `json:"path"`
	// Spec is nil for an invalid file, and Problem then says why.
	Spec    *config.Cluster `json:"spec,omitempty"`
	Problem string          `json:"problem,omitempty"`
	Message string          `json:"message,omitempty"`
	// HostKeys are those that the operator accepted on being shown them.
	HostKeys []HostKey `json:"hostKeys,omitempty"`

	// See [plan.Submission].
	Watched  bool       `json:"watched,omitempty"`
	Previous fsm.Digest `json:"previous,omitempty"`
	Approved bool       `json:"approved,omitempty"`
}

// Reply is what came of a request.
type Reply struct {
	// Refusal says why a file was not taken. Nothing has changed then.
	Refusal string `json:"refusal,omitempty"`
	// Held is set if the file awaits approval.
	Held *events.Revision `json:"held,omitempty"`
	// Hosts is who the request turned out to be about.
	Hosts []fsm.HostID `json:"hosts,omitempty"`
	// Sequence is the event that records an OpRun.
	Sequence events.Sequence `json:"sequence,omitempty"`
	// Note tells a person what was done.
	Note string `json:"note,omitempty"`
}

// Record carries out a request on a log that no loop is running on. It changes
// no host, and uses the world only if the request asks for a look.
func Record(ctx context.Context, cluster string, log Log, world World, request Request) (Reply, error) {
	state, err := Replay(ctx, cluster, log)
	if err != nil {
		return Reply{}, err
	}
	draft := begin(state)
	if request.Look {
		recordSurvey(draft, survey(ctx, state, world))
	}
	reply, err := handle(ctx, draft, log, request)
	if err == nil {
		_, err = commit(ctx, draft, log)
	}
	return reply, err
}

// handle records a request, unless it is refused or is so already.
func handle(ctx context.Context, d *fsm.Draft, log Log, request Request) (Reply, error) {
	d.Motive = request.Message
	defer func() { d.Motive = "" }()
	who := fsm.Request{By: request.By}
	switch request.Op {
	case "":
	case OpSubmit:
		if request.Adoption != nil {
			return Reply{}, adopt(ctx, d, log, request)
		}
		return submit(ctx, d, log, request)
	case OpReject:
		reject(d, request, request.File.Problem)
	case OpApprove:
		fact, err := plan.Approve(d.State, request.Revision, request.By)
		if err != nil {
			return Reply{}, err
		}
		d.Record(fact)
	case OpPause:
		if !d.Paused {
			d.Record(&fsm.Paused{Request: who})
		}
	case OpResume:
		if d.Paused {
			d.Record(&fsm.Resumed{Request: who})
		}
	case OpRetry:
		d.Record(&fsm.Retried{Request: who})
	case OpTrust:
		fact, note, err := plan.Trust(d.State, request.Nodes, request.Fingerprint, request.By)
		if fact != nil {
			d.Record(fact)
		}
		return Reply{Note: note}, err
	case OpDrain, OpUncordon:
		return maintain(d, request)
	case OpDestroy:
		return Reply{}, destroy(d, who)
	case OpIssue:
		d.Record(&fsm.CertificateIssued{Certificate: *request.Certificate})
	case OpBackup, OpRestore, OpCancelRestore, OpRotate:
		fact, err := upkeep(d, request)
		if fact != nil {
			d.Record(fact)
		}
		return Reply{}, err
	case OpRun:
		fact, err := plan.AdmitRun(d.State, request.Nodes, request.Tags, request.By)
		if err != nil {
			return Reply{}, err
		}
		d.Record(fact)
		return Reply{Hosts: fact.Hosts, Sequence: d.Sequence}, nil
	case OpReboot:
		return reboot(d, request)
	default:
		return Reply{}, fmt.Errorf("the daemon does not know the request %q; restart it with this version of reckon", request.Op)
	}
	return Reply{}, nil
}

func (f *File) submission(by string) plan.Submission {
	return plan.Submission{
		RevisionRecord: fsm.RevisionRecord{
			Revision: events.Revision{Source: f.Path, By: by, Message: f.Message},
			Digest:   SpecDigest(f.Spec), Spec: f.Spec,
		},
		Watched: f.Watched, Previous: f.Previous, Approved: f.Approved,
	}
}

func submit(ctx context.Context, d *fsm.Draft, log Log, request Request) (Reply, error) {
	file := request.File
	submission := file.submission(request.By)
	fact, refusal := plan.Admit(d.State, submission)
	if refusal != nil {
		// Whoever applies a file is told. A watched file has only the log to tell.
		if file.Watched {
			reject(d, request, refusal.Error())
		}
		return Reply{Refusal: refusal.Error()}, nil
	}
	if fact != nil {
		if _, err := log.PutBlob(ctx, encodeSpec(file.Spec)); err != nil {
			return Reply{}, fmt.Errorf("store the revision: %w", err)
		}
		d.Record(fact)
	}
	if d.Held != nil && d.Held.Digest == submission.Digest {
		return Reply{Held: new(d.Held.Revision)}, nil
	}
	trustKeys(d, file.HostKeys, request.By)
	if !file.Watched && plan.WorthRetrying(d.State) {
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

func maintain(d *fsm.Draft, request Request) (Reply, error) {
	hosts, err := request.Nodes.Select(d.State)
	var reply Reply
	for _, h := range hosts {
		reply.Hosts = append(reply.Hosts, h.ID)
		switch inService := h.Maintenance == fsm.InService; {
		case request.Op == OpDrain && (inService || request.Force && !h.Node.Force && h.Maintenance == fsm.Draining):
			d.Record(&fsm.HostDraining{Host: h.ID, By: request.By, Force: request.Force})
		case request.Op == OpUncordon && (!inService || h.Reboot != nil):
			d.Record(&fsm.HostUncordoned{Host: h.ID, By: request.By})
		}
	}
	return reply, err
}

func destroy(d *fsm.Draft, who fsm.Request) error {
	switch {
	case d.Revision == nil:
		return fmt.Errorf("cluster %s was never built, so there is nothing to destroy", d.Cluster)
	case d.Paused:
		return errors.New("the cluster is paused, so nothing can be done to its hosts; first: reckon resume")
	case d.Phase == fsm.Kept:
		d.Record(&fsm.DestroyRequested{Request: who})
	case plan.WorthRetrying(d.State):
		d.Record(&fsm.Retried{Request: who})
	}
	return nil
}
