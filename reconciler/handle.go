package reconciler

import (
	"context"
	"fmt"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/plan"
)

// Record carries out a request on a log that no loop is running on. It changes
// no host, and uses the world only if the request asks for an observation.
func Record(ctx context.Context, cluster string, log Log, world World, request Request) (Reply, error) {
	state, err := Replay(ctx, cluster, log)
	if err != nil {
		return Reply{}, err
	}
	draft := begin(state)
	if request.Observe {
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
	before := d.Sequence
	reply, err := dispatch(ctx, d, log, request)
	// A reboot or a run has the override to itself. One with no work to end it would outlast the command.
	hasWork := d.Revision != nil && (d.Sequence != before || d.Converged != d.Revision.Number)
	if request.Now && request.Op != OpReboot && request.Op != OpRun && err == nil && reply.Refusal == "" && reply.Held == nil && hasWork && !d.Overridden {
		d.Record(&fsm.Approved{Request: fsm.Request{By: request.By}, Window: true})
	}
	return reply, err
}

func dispatch(ctx context.Context, d *fsm.Draft, log Log, request Request) (Reply, error) {
	who := fsm.Request{By: request.By}
	recordIfAny := func(fact fsm.Fact, refusal error) (Reply, error) {
		if fact != nil && refusal == nil {
			d.Record(fact)
		}
		return Reply{}, refusal
	}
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
		return recordIfAny(admit.Approval(d.State, request.Revision, request.Only, request.By, d.Now))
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
		fact, note, err := admit.Trust(d.State, request.Nodes, request.Fingerprint, request.By)
		if fact != nil {
			d.Record(fact)
		}
		return Reply{Note: note}, err
	case OpDrain, OpUncordon:
		return maintain(d, request)
	case OpDestroy:
		return recordIfAny(admit.Destroy(d.State, who))
	case OpRelease:
		return recordIfAny(admit.Release(d.State, who, request.Force))
	case OpIssue:
		d.Record(&fsm.CertificateIssued{Certificate: *request.Certificate})
	case OpBackup:
		return recordIfAny(&fsm.BackupRequested{Request: who}, admit.CheckBackup(d.State))
	case OpOpened:
		d.Record(&fsm.BackupOpened{Backup: events.Backup{By: request.By, ID: request.Backup.ID, Recipients: request.Backup.Recipients}})
	case OpRestore:
		return recordIfAny(admit.Restore(d.State, *request.Snapshot, request.Off, request.By, d.Now))
	case OpCancelRestore:
		return recordIfAny(admit.CancelRestore(d.State, request.By))
	case OpRecover:
		_, err := recordIfAny(admit.Recovery(d.State, *request.Recovery, request.By))
		return Reply{Sequence: d.Sequence}, err
	case OpCancelRecovery:
		return recordIfAny(admit.CancelRecovery(d.State, who))
	case OpResolve:
		return recordIfAny(admit.Resolve(d.State, request.Keep, request.GiveUp, request.By))
	case OpRotate:
		reply, err := recordIfAny(admit.Rotation(d.State, request.CA, request.KeepOld, request.By, d.Now))
		reply.Note = plan.CostOfExpiry(d.State, request.CA, d.Now)
		return reply, err
	case OpRotateKey:
		return recordIfAny(admit.KeyRotation(d.State, request.Key, request.KeepOld, request.Force, request.By))
	case OpRun:
		fact, err := admit.Run(d.State, request.Nodes, request.Tags, request.Force, request.By)
		if err != nil {
			return Reply{}, err
		}
		fact.RunOptions = request.RunOptions
		d.Record(fact)
		return Reply{Hosts: fact.Hosts, Sequence: d.Sequence}, nil
	case OpCancelRun:
		return recordIfAny(admit.CancelRun(d.State, request.By))
	case OpReboot:
		return reboot(d, request)
	default:
		return Reply{}, fmt.Errorf("the daemon does not know the request %q; restart it with this version of reckon", request.Op)
	}
	return Reply{}, nil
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

func reboot(d *fsm.Draft, request Request) (reply Reply, _ error) {
	hosts, err := admit.Reboot(d.State, request.Nodes)
	for _, h := range hosts {
		if reply.Hosts = append(reply.Hosts, h.ID); h.Reboot == nil || (!h.Reboot.Asked || request.Now && !h.Reboot.Now) && !h.Rebooting() {
			d.Record(&fsm.RebootRequested{Host: h.ID, By: request.By, Now: request.Now})
		}
	}
	return reply, err
}
