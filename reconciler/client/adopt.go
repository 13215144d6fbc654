package client

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/internal/control"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/status"
)

// AdoptOptions go with a file whose cluster is adopted.
type AdoptOptions struct {
	// EtcdCAKey is needed if no member has the key of etcd's CA.
	EtcdCAKey []byte
	// Trust, if set, is shown the unknown host keys, and returns those to accept.
	Trust func([]reconciler.HostKey) []reconciler.HostKey
}

// Adoption is a running cluster that has been examined, and not yet changed.
type Adoption struct {
	Findings admit.Findings
	Verdict  admit.Verdict
	// Snapshot is where [Adoption.Run] has stored the data of another tool's cluster.
	Snapshot string

	client *Client
	file   *config.File
	offer  reconciler.File
	found  *live.Examination
}

// PrepareAdoption examines the file's hosts. It creates no state folder, so a
// refusal leaves nothing behind. The caller must close the adoption.
func (c *Client) PrepareAdoption(ctx context.Context, file *config.File, options AdoptOptions) (*Adoption, error) {
	spec := file.Cluster
	known := fsm.NewState(spec.Name)
	var log live.Store
	s, err := c.open(ctx, spec.Name, useLog)
	if err == nil {
		defer s.close()
		if log, err = s.log(ctx); err == nil {
			known, err = s.state(ctx)
		}
	}
	if err != nil && !errors.Is(err, ErrNoCluster) {
		return nil, err
	}
	a := &Adoption{client: c, file: file, offer: reconciler.File{Path: file.Path, Spec: spec}}
	examine := func() {
		a.found = live.Examine(ctx, log, c.Settings, reconciler.VisitsToAdopt(known, a.offer), options.EtcdCAKey)
	}
	if examine(); options.Trust != nil {
		if a.offer.HostKeys = options.Trust(reconciler.UnknownKeys(a.found.Findings)); a.offer.HostKeys != nil {
			a.Close()
			examine()
		}
	}
	if err := ctx.Err(); err != nil {
		a.Close()
		return nil, err
	}
	a.Findings, a.Verdict = a.found.Findings, admit.EvaluateAdoption(known, spec, a.found.Findings)
	return a, nil
}

// Close disconnects from the hosts.
func (a *Adoption) Close() { a.found.Close() }

// Err is nil if the cluster can be adopted. The verdict has the reasons.
func (a *Adoption) Err() error {
	if len(a.Verdict.Refusals) > 0 {
		return errors.New("the cluster cannot be adopted like this, and nothing was changed")
	}
	return nil
}

// Run takes the cluster over, and follows it until every reachable host is claimed.
func (a *Adoption) Run(ctx context.Context, follow Follow) (status.Report, error) {
	if err := a.Err(); err != nil {
		return status.Report{}, err
	}
	ctx, cancel := withTimeout(ctx, follow.Timeout)
	defer cancel()
	s, err := a.client.open(ctx, a.file.Cluster.Name, runOrCreate)
	if err != nil {
		return status.Report{}, err
	}
	defer s.close()
	log, err := s.store.CreateLog(ctx, s.cluster)
	if err != nil {
		return status.Report{}, err
	}
	adoption := a.Verdict.Adoption
	if adoption.Foreign() && a.found.Authority != nil {
		if a.Snapshot, err = a.saveSnapshot(ctx, s); err != nil {
			return status.Report{}, fmt.Errorf("take a snapshot: %w; nothing was adopted", err)
		}
	}
	if err := a.found.Seal(ctx, log); err != nil {
		return status.Report{}, err
	}
	before, err := s.waitForActions(ctx)
	if err != nil {
		return status.Report{}, err
	}
	adoption.Cluster.Snapshot = a.Snapshot
	if _, err := s.submit(ctx, a.file, reconciler.Request{File: &a.offer, Adoption: &adoption}); err != nil {
		return status.Report{}, err
	}
	return s.follow(ctx, before.Sequence, unlessBlocked(adopted), follow)
}

// saveSnapshot stores a checked copy of etcd's data, from before any host is touched.
func (a *Adoption) saveSnapshot(ctx context.Context, s *session) (string, error) {
	snapshot, err := s.copySnapshot("etcd's data", func(to *os.File) error { return a.found.Snapshot(ctx, to) })
	if err != nil {
		return "", err
	}
	defer snapshot.close()
	return s.snapshots().SaveAdopted(ctx, s.cluster, snapshot.content)
}

// waitForActions waits for those in progress, as in an old copy of a log. It pauses the cluster so that the previous file starts no more.
func (s *session) waitForActions(ctx context.Context) (status.Report, error) {
	report, err := s.current(ctx)
	if err != nil || len(report.Running) == 0 {
		return report, err
	}
	// The operator's reason is for the adoption, and not for this pause.
	pause := reconciler.Request{Op: reconciler.OpPause, By: control.Operator()}
	if _, err := s.controller.Handle(ctx, s.cluster, control.Request{Request: pause}); err != nil {
		return report, err
	}
	return s.until(ctx, func(report status.Report) (bool, error) { return len(report.Running) == 0, nil })
}
