package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/sourcegraph/conc/panics"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/web"
)

// checkpointPause is how often the daemon looks for logs that have grown.
const checkpointPause = time.Minute

// keepCheckpoints brings those of each log up to date, until the manager stops. A standby does so too, for a quick takeover.
func (m *Manager) keepCheckpoints() {
	done := map[string]uint64{}
	for sleep(m.ctx, checkpointPause) {
		for _, report := range m.reports() {
			if report.Sequence/store.CheckpointInterval == done[report.Cluster]/store.CheckpointInterval {
				continue
			}
			var err error
			if bug := panics.Try(func() { err = m.updateCheckpoints(m.ctx, report.Cluster) }); bug != nil || err != nil {
				// The loop reads the same log, and reports what is wrong with it.
				m.logger.Debug().Err(errors.Join(err, bug.AsError())).Str("cluster", report.Cluster).Msg("the checkpoints are not up to date")
			}
			done[report.Cluster] = report.Sequence
		}
	}
}

// updateCheckpoints reads the log as each of its readers would, which leaves their checkpoints.
func (m *Manager) updateCheckpoints(ctx context.Context, cluster string) error {
	log, err := m.store.Log(ctx, cluster)
	if err != nil || !log.KeepsCheckpoints() {
		return err
	}
	_, errState := reconciler.Replay(ctx, cluster, log)
	_, errIndex := pageIndex(ctx, log)
	_, errHistory := ReadHistory(ctx, log)
	return errors.Join(errState, errIndex, errHistory)
}

func pageIndex(ctx context.Context, log *store.Log) (web.Index, error) {
	return store.Summarize(ctx, log, "page", func(index *web.Index, event events.Event) {
		_, level := humanize.Event(event)
		index.Note(event, level)
	})
}
