package live

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/reconciler/gate"
	"github.com/reckon/reckon/reconciler/render"
)

func (j job) install(ctx context.Context) error {
	files, err := j.memberFiles(ctx)
	if err != nil {
		return err
	}
	return j.runSlowly(ctx, j.layout.Install(files))
}

func (j job) join(ctx context.Context) error {
	ticket := render.JoiningTicket(j.Host, j.Member, j.Membership.Peers)
	if err := j.run(ctx, j.layout.FirstStart(j.Member.String(), ticket)); err != nil {
		return err
	}
	return gate.CheckJoined(ctx, gateCluster{j}, j.Order)
}

// restart sends the files first, so that the gate is checked as late as it can be.
func (j job) restart(ctx context.Context) error {
	files, err := j.memberFiles(ctx)
	if err != nil {
		return err
	}
	prepare, restart := j.layout.Restart(files)
	if len(files) > 0 {
		if err := j.runSlowly(ctx, prepare); err != nil {
			return err
		}
	}
	return j.run(ctx, restart)
}

func (j job) snapshot(ctx context.Context) error {
	label := "before-removing-" + j.Member.String()
	if j.Restoration != nil {
		label = "before-restore"
	} else if j.Member == 0 {
		label = "before-" + j.Release.Version.String()
	}
	return j.runSlowly(ctx, j.layout.Snapshot(label))
}

func (j job) schedule(ctx context.Context) error {
	return j.run(ctx, j.layout.Schedule(hostFiles(render.BackupTimer(j.Spec.Etcd, j.KeepAll)), placePaths(render.BackupPlaces)))
}

// compact reads the history after the gate, which checks the sampled write while there is still a record of it.
func (j job) compact(ctx context.Context) error {
	if err := j.checkGate(ctx); err != nil {
		return err
	}
	return j.withEtcd(ctx, j.ClusterContext, j.runner, func(asking context.Context, client *etcd.Client) error {
		revision, err := withEtcdTimeout(asking, func(ctx context.Context) (int64, error) {
			first, last, err := client.History(ctx)
			return j.CompactsTo(first, last), err
		})
		if err != nil {
			return fmt.Errorf("ask etcd for its history: %w", cmp.Or(context.Cause(asking), err))
		}
		return j.runWithin(ctx, j.Linger(), j.layout.Compact(revision))
	})
}
