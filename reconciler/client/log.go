package client

import (
	"context"
	"errors"

	"github.com/google/renameio/v2"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/live"
)

// LogSummary counts what a cluster's log holds.
type LogSummary struct {
	Cluster   string `json:"cluster"`
	Events    int    `json:"events"`
	Revisions int    `json:"revisions"`
	Keys      int    `json:"keys"`
}

func summarize(cluster string, counts store.Summary) LogSummary {
	return LogSummary{cluster, counts.Events, counts.Revisions, counts.Keys}
}

// ReadLog calls read with a cluster's log, which is open only until that returns. With no name, it is the default cluster's.
func (c *Client) ReadLog(ctx context.Context, cluster string, read func(*store.Log) error) error {
	s, err := c.open(ctx, cluster, useLog)
	if err != nil {
		return err
	}
	defer s.close()
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	return read(log)
}

// ReadHistory calls read with the history of the default cluster, whose revisions can be read only until that returns.
func (c *Client) ReadHistory(ctx context.Context, read func(cluster string, history *audit.History) error) error {
	return c.ReadLog(ctx, "", func(log *store.Log) error {
		history, err := daemon.ReadHistory(ctx, log)
		if err != nil {
			return err
		}
		return read(log.Cluster(), history)
	})
}

// VerifyLog reads every event and revision, unseals every key, and folds the log.
func (c *Client) VerifyLog(ctx context.Context) (summary LogSummary, _ error) {
	err := c.ReadLog(ctx, "", func(log *store.Log) error {
		counts, err := log.Verify(ctx)
		if summary = summarize(log.Cluster(), counts); err != nil {
			return err
		}
		return checkFold(ctx, log)
	})
	return summary, err
}

// readableLog is a log in a store, or in an archive.
type readableLog interface {
	reconciler.LogReader
	live.KeyReader
	Cluster() string
}

// checkFold shows that a log's records fit together, which their checksums do not.
func checkFold(ctx context.Context, log readableLog) error {
	state, err := reconciler.ReplayAll(ctx, log.Cluster(), log)
	if err == nil && state.Etcd.Authority != nil {
		_, err = live.LoadAuthority(ctx, log, state.Etcd.Authority)
	}
	if err == nil && state.Kubernetes.Keys != nil {
		_, err = live.LoadKeyring(ctx, log, state.Kubernetes.Keys)
	}
	return err
}

// ExportLog writes the log to a file. An earlier file stays until the new one is complete.
func (c *Client) ExportLog(ctx context.Context, path string) (summary LogSummary, _ error) {
	err := c.ReadLog(ctx, "", func(log *store.Log) error {
		if err := refuseFolder(path); err != nil {
			return humanize.PathError("write", path, err)
		}
		file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600))
		if err != nil {
			return humanize.PathError("write", path, err)
		}
		defer file.Cleanup() //nolint:errcheck // It only removes what is left of a failure.
		counts, err := log.Export(ctx, file)
		if summary = summarize(log.Cluster(), counts); err != nil {
			return err
		}
		return file.CloseAtomicallyReplace()
	})
	return summary, err
}

// ImportLog creates a cluster's log from an export, with a new id.
func (c *Client) ImportLog(ctx context.Context, path string) (LogSummary, error) {
	archive, err := openInput(path)
	if err != nil {
		return LogSummary{}, err
	}
	defer archive.Close()
	s, err := store.Open(ctx, c.storeOptions(store.RoleVisitor))
	if err != nil {
		return LogSummary{}, err
	}
	cluster, counts, err := s.Import(ctx, archive, func(log *store.Log) error {
		return reconciler.Reissue(ctx, log.Cluster(), log, control.Operator())
	})
	return summarize(cluster, counts), errors.Join(err, s.Close())
}
