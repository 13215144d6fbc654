package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
	"github.com/reckon/reckon/reconciler/status"
)

// RecoverOptions say what to bring back: a namespace or, without one, the keys with a prefix.
type RecoverOptions struct {
	At                DataMoment
	Namespace, Prefix string
	Overwrite         bool
	// Key, if set, opens the backup in place of the key file.
	Key *backup.Key
}

// Recovery is one whose data has been replayed and compared with the cluster, and that has not been requested yet.
type Recovery struct {
	Cluster string          `json:"cluster"`
	From    Rewound         `json:"from"`
	Steps   []recovery.Step `json:"steps"`
	// Totals count the steps.
	Totals events.RecoveryTotals `json:"totals"`

	client  *Client
	request fsm.Recovery
	part    *openedSnapshot
}

// PrepareRecovery changes nothing. The caller must close the recovery.
func (c *Client) PrepareRecovery(ctx context.Context, options RecoverOptions) (*Recovery, error) {
	moment, err := c.resolve(ctx, "", options.At)
	if err != nil {
		return nil, err
	}
	r := &Recovery{client: c, Steps: []recovery.Step{}}
	r.request.Recovery = events.Recovery{Namespace: options.Namespace, Prefix: options.Prefix, Overwrite: options.Overwrite}
	_, err = c.survey(ctx, "", func(draft *fsm.Draft, world *live.World) (err error) {
		if err := admit.CheckRecovery(draft.State, r.request); err != nil {
			return err
		}
		if len(draft.RecoveryServers(r.request)) == 0 {
			return errors.New("the cluster is not serving, and a recovery needs it to; reckon status says why. To replace all of its data: reckon restore --at")
		}
		keep := func(key []byte) bool { return bytes.HasPrefix(key, []byte(options.Prefix)) }
		if options.Namespace != "" {
			keep = recovery.Selector{Prefix: render.EtcdPrefix(draft.Spec().Kubernetes), Namespace: options.Namespace}.Matcher()
		}
		if r.part, err = c.openMoment(ctx, Latest, moment, c.queryToRestore(draft.State, options.Key), keep); err != nil {
			return err
		}
		r.Cluster, r.From = draft.Cluster, *r.part.rewound
		r.request.SHA256, r.request.Moment, r.request.EtcdRevision = r.part.SHA256, r.From.Time, r.From.Revision
		return world.PreviewRecovery(ctx, reconciler.OrderToRecover(draft.State, r.request), r.part.content, func(step recovery.Step) {
			step.Name = humanize.Key(step.Name)
			r.Steps = append(r.Steps, step)
			live.Tally(&r.Totals, step)
		})
	})
	if err == nil && len(r.Steps) == 0 {
		err = fmt.Errorf("there was no key under %q at revision %d; reckon backup changes --prefix shows when there last was", options.Prefix, r.From.Revision)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close deletes the copy of the data.
func (r *Recovery) Close() { r.part.close() }

// Run requests the recovery, and follows it to its end. Once it is in the log, whoever runs the cluster next finishes it.
func (r *Recovery) Run(ctx context.Context, follow Follow) (status.Report, error) {
	// The data is on this machine, so the loop must not run on another.
	return r.client.operate(ctx, r.Cluster, takeOver, follow, func(ctx context.Context, s *session) (goal, error) {
		var reply reconciler.Reply
		err := s.snapshots().SaveForRestore(ctx, s.cluster, r.part.SHA256, r.part.content, func() (err error) {
			reply, err = s.send(ctx, reconciler.Request{Op: reconciler.OpRecover, Recovery: &r.request, Observe: s.isRemote()})
			return err
		})
		return func(report status.Report) (bool, error) {
			if _, underWay := report.Operation(status.Recovering); underWay || report.Sequence < uint64(reply.Sequence) {
				return false, nil
			}
			_ = s.snapshots().DeleteEnded(ctx, s.cluster) // the daemon's next start tries again
			if report.Recovered == nil || report.Recovered.Requested != reply.Sequence {
				return false, errors.New("the recovery was cancelled, or replaced by another or by a restore")
			}
			return true, nil
		}, err
	})
}
