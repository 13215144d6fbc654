package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
)

// maxNotes keeps a recovery's events small.
const maxNotes = 50

func (j job) recoverData(ctx context.Context) error {
	content, err := j.openKept(j.Recovery.SHA256, "run reckon recover again, on the daemon's machine; or: reckon recover --cancel")
	if err != nil {
		return err
	}
	defer content.Close()
	part, err := backup.Scratch(j.settings.StateDir)
	if err != nil {
		return err
	}
	defer part.Close()
	if _, err := io.Copy(part, content); err != nil {
		return err
	}
	if err := j.checkGate(ctx); err != nil {
		return err
	}
	totals := new(events.RecoveryTotals)
	err = j.bringBack(ctx, part, false, func(step recovery.Step) { Tally(totals, step) })
	if errors.Is(err, recovery.ErrTerminating) {
		// Someone has deleted it again, and waiting to undo that would be a surprise.
		Tally(totals, recovery.Step{Name: "Namespace/" + j.Recovery.Namespace, Action: recovery.Fail, Note: "it " + recovery.ErrTerminating.Error()})
		err = nil
	}
	j.yield.Recovery = totals
	return err
}

// Tally counts a step of a recovery.
func Tally(totals *events.RecoveryTotals, step recovery.Step) {
	note := fmt.Sprintf("%s: %s", step.Name, step.Note)
	switch step.Action {
	case recovery.LeaveOut:
		return
	case recovery.Create:
		totals.Created++
	case recovery.Overwrite:
		totals.Overwritten++
	case recovery.Keep:
		totals.Kept++
	case recovery.Fail:
		totals.Notes = slices.Insert(totals.Notes, min(totals.Failed, len(totals.Notes)), note)
		totals.Failed++
	}
	if step.Action != recovery.Fail && step.Note != "" {
		totals.Notes = append(totals.Notes, note)
	}
	totals.Notes = totals.Notes[:min(len(totals.Notes), maxNotes)]
}

// PreviewRecovery reports what the order would do with the part of the data in a snapshot. It only reads.
func (w *World) PreviewRecovery(ctx context.Context, order reconciler.Order, part *os.File, report func(recovery.Step)) error {
	return job{World: w, Order: order}.bringBack(ctx, part, true, report)
}

func (j job) bringBack(ctx context.Context, part *os.File, dryRun bool, report func(recovery.Step)) error {
	data, err := backup.ReadKeyspace(ctx, part, j.Recovery.EtcdRevision)
	if err != nil {
		return err
	}
	options := recovery.Options{Overwrite: j.Recovery.Overwrite, DryRun: dryRun, Report: report}
	if j.Recovery.Namespace == "" {
		ttls, err := data.TTLs()
		if err != nil {
			return err
		}
		return j.withEtcd(ctx, j.ClusterContext, j.Targets[j.Through[0]], func(ctx context.Context, client *etcd.Client) error {
			return recovery.Keys(ctx, client, data.Each, ttls, options)
		})
	}
	keyring, err := j.keyring(ctx, j.Keys)
	if err != nil {
		return err
	}
	// Settings that reckon cannot read give no keys, and each Secret then says so.
	encryption, _ := keyring.lasting.encryption()
	namespace, err := recovery.ReadNamespace(j.Recovery.Namespace, data.Each, slices.Concat(encryption.Keys, keyring.lasting.Retired))
	if err != nil {
		return err
	}
	return j.withAPI(ctx, func(ctx context.Context, client *kubernetes.Client) error {
		return namespace.Recover(ctx, client, options)
	})
}

// Auth asks a member for the state of etcd's users and roles.
func (w *World) Auth(ctx context.Context, visit reconciler.Visit) (backup.Auth, error) {
	return withEtcdTimeout(ctx, func(ctx context.Context) (auth backup.Auth, _ error) {
		err := w.withEtcd(ctx, visit.ClusterContext, visit.Host, func(ctx context.Context, client *etcd.Client) (err error) {
			auth.Revision, auth.Enabled, err = client.Auth(ctx)
			return err
		})
		return auth, err
	})
}
