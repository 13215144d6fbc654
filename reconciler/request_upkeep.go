package reconciler

import (
	"errors"
	"fmt"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// upkeep judges a request about backups or CAs. It returns the fact to record, if there is one.
func upkeep(d *fsm.Draft, request Request) (fsm.Fact, error) {
	switch request.Op {
	case OpBackup:
		if err := plan.CheckBackup(d.State); err != nil {
			return nil, err
		}
		return &fsm.BackupRequested{Request: fsm.Request{By: request.By}}, nil
	case OpRestore:
		return plan.AdmitRestore(d.State, *request.Snapshot, request.Off, request.By, d.Now)
	case OpCancelRestore:
		if d.Restore == nil {
			return nil, errors.New("no restore is under way")
		}
		if d.Restore.Committed {
			return nil, errors.New("the restore has given the old data up, and cannot be cancelled; let it finish, or restore another snapshot")
		}
		return &fsm.RestoreCancelled{By: request.By}, nil
	default:
		if err := plan.CheckRotation(d.State, request.CA, request.KeepOld); err != nil {
			return nil, err
		}
		if _, rotation := d.AuthorityOf(request.CA); rotation != nil && rotation.KeepOld == request.KeepOld {
			return nil, nil
		}
		return &fsm.RotationRequested{Rotation: events.Rotation{CA: string(request.CA), By: request.By}, KeepOld: request.KeepOld}, nil
	}
}

func reboot(d *fsm.Draft, request Request) (reply Reply, _ error) {
	hosts, err := request.Nodes.Select(d.State)
	if err != nil {
		return reply, err
	}
	for _, h := range hosts {
		if !h.Touched() || h.Departing() {
			return reply, fmt.Errorf("%s is not part of the cluster, so it is not reckon's to reboot; nothing was asked for", h.ID.Name)
		}
	}
	for _, h := range hosts {
		if reply.Hosts = append(reply.Hosts, h.ID); h.Reboot == nil {
			d.Record(&fsm.RebootRequested{Host: h.ID, By: request.By})
		}
	}
	return reply, nil
}
