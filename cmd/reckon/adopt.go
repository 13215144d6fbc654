package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// adoption is a run of the command.
type adoption struct {
	*app
	file        *config.File
	offer       reconciler.File
	caKey       []byte
	dryRun, yes bool
	timeout     time.Duration
}

func (a *app) adoptCommand() *cobra.Command {
	ad := &adoption{app: a}
	var path, keyPath string
	command := &cobra.Command{
		Use:   "adopt -f FILE",
		Short: "Take over a running cluster: another tool's, or one whose log is lost",
		Long: `Take over the cluster that runs on the file's hosts, with its CAs and its data.
It may be reckon's own, whose log is lost, old or imported; or an etcd as KubeKey
and Kubespray set it up, with the kubeadm nodes that use it.

It refuses a file that the cluster could not follow, and names every setting that
would not be kept. It restarts nothing. Unless the hosts match the file, it ends
paused: "reckon plan" then lists the steps, and "reckon resume" takes them.`,
		Example: `  reckon adopt -f cluster.yaml --dry-run
  reckon adopt -f cluster.yaml --etcd-ca-key kubekey/pki/root.key`,
		Args: noArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if ad.file, err = a.loadFile(command, path); err != nil {
				return err
			}
			ad.offer.Path, ad.offer.Spec = ad.file.Path, ad.file.Cluster
			if command.Flags().Changed("etcd-ca-key") {
				if ad.caKey, err = os.ReadFile(keyPath); err != nil {
					return usageErrorf("--etcd-ca-key: %w", explainPath("read", keyPath, err))
				}
			}
			return ad.run(command.Context())
		},
	}
	addFileFlag(command, &path, true)
	command.Flags().StringVar(&keyPath, "etcd-ca-key", "", "`file` with the key of etcd's CA, if no member has it")
	command.Flags().BoolVar(&ad.dryRun, "dry-run", false, "say what was found, and change nothing")
	command.Flags().BoolVarP(&ad.yes, "yes", "y", false, "do not ask")
	addMessageFlag(command, &ad.offer.Message)
	addTimeoutFlag(command, &ad.timeout)
	return a.printsData(command)
}

func (ad *adoption) run(ctx context.Context) error {
	found, verdict, err := ad.examine(ctx)
	if err != nil {
		return err
	}
	defer found.Close()
	result := adoptResultOf(ad.file.Cluster.Name, found.Findings, verdict)
	if ad.output != outputJSON {
		ad.printf("%s", result.view())
	}
	switch {
	case len(verdict.Refusals) > 0:
		err = errors.New("the cluster cannot be adopted like this, and nothing was changed")
	case !ad.dryRun:
		if err = ad.confirm(ctx); err == nil {
			err = ad.takeOver(ctx, found, verdict.Adoption, &result)
		}
	}
	if ad.output == outputJSON {
		err = errors.Join(err, printJSON(ad.stdout, result))
	}
	return err
}

// examine makes no state folder, so that a refusal leaves nothing behind.
func (ad *adoption) examine(ctx context.Context) (*live.Examination, plan.Verdict, error) {
	spec := ad.file.Cluster
	known := fsm.NewState(spec.Name)
	var log live.Store
	s, err := ad.open(ctx, spec.Name, visit)
	defer s.close()
	if err == nil {
		if log, err = s.log(ctx); err == nil {
			known, err = s.state(ctx)
		}
	}
	if err != nil && !errors.Is(err, errNoState) {
		return nil, plan.Verdict{}, err
	}
	examine := func() *live.Examination {
		return live.Examine(ctx, log, ad.settings, reconciler.VisitsToAdopt(known, ad.offer), ad.caKey)
	}
	found := examine()
	if !ad.yes && ad.interactive() {
		// Its only failures are those of the terminal, which leave the keys unknown.
		if ad.offer.HostKeys, _ = ad.askTrust(ctx, reconciler.UnknownKeys(found.Findings)); ad.offer.HostKeys != nil {
			found.Close()
			found = examine()
		}
	}
	if err := ctx.Err(); err != nil {
		found.Close()
		return nil, plan.Verdict{}, err
	}
	return found, plan.JudgeAdoption(known, spec, found.Findings), nil
}

func (ad *adoption) confirm(ctx context.Context) error {
	if ad.yes || !ad.interactive() {
		return nil
	}
	return ad.askYes(ctx, "Adopt it?")
}

func (ad *adoption) takeOver(ctx context.Context, found *live.Examination, adoption plan.Adoption, result *adoptResult) error {
	ctx, cancel := withTimeout(ctx, ad.timeout)
	defer cancel()
	s := &session{app: ad.app, stance: act, cluster: ad.file.Cluster.Name, create: true}
	defer s.close()
	if err := s.connect(ctx); err != nil {
		return err
	}
	log, err := s.store.CreateLog(ctx, s.cluster)
	if err != nil {
		return err
	}
	if adoption.Foreign() && found.Authority != nil {
		if result.Snapshot, err = ad.saveSnapshot(ctx, s.store, found); err != nil {
			return fmt.Errorf("take a snapshot: %w; nothing was adopted", err)
		}
	}
	if err := found.Seal(ctx, log); err != nil {
		return err
	}
	before, err := s.letActionsEnd(ctx)
	if err != nil {
		return err
	}
	adoption.Cluster.Snapshot = result.Snapshot
	request := reconciler.Request{Op: reconciler.OpSubmit, By: operator(), File: &ad.offer, Adoption: &adoption}
	if _, err := s.controller.handle(ctx, s.cluster, message{Request: request, FileDigest: ad.file.Digest}); err != nil {
		return err
	}
	var report plan.Report
	if ad.output == outputJSON {
		report, err = s.until(ctx, unlessStuck(adopted))
	} else {
		ad.printf("\n")
		report, err = s.follow(ctx, before.Sequence, unlessStuck(adopted))
	}
	if result.Adopted, result.Paused = err == nil, report.Paused; result.Adopted && ad.output != outputJSON {
		ad.printf("\n%s", result.advice(ad.file.Path))
	}
	return err
}

// letActionsEnd waits for those under way, as in an old copy of a log, and pauses so that no more follow from the former file.
func (s *session) letActionsEnd(ctx context.Context) (plan.Report, error) {
	report, err := s.current(ctx)
	if err != nil || len(report.Running) == 0 {
		return report, err
	}
	if _, err := s.send(ctx, reconciler.Request{Op: reconciler.OpPause}); err != nil {
		return report, err
	}
	return s.until(ctx, func(report plan.Report) (bool, error) { return len(report.Running) == 0, nil })
}

func adopted(report plan.Report) (bool, error) {
	_, underWay := report.Operation(plan.Adopting)
	return !underWay && (report.Paused && !report.Observing || atRest(report)), nil
}

// saveSnapshot keeps one in the state folder, checked and encrypted, from before any host is touched.
func (ad *adoption) saveSnapshot(ctx context.Context, s *store.Store, found *live.Examination) (string, error) {
	folder := adoptedFolder(ad.settings)
	lock, err := lockFolder(ctx, folder)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	snapshot, err := ad.copySnapshot("etcd's data", func(to io.Writer) error { return found.Snapshot(ctx, to) })
	if err != nil {
		return "", err
	}
	defer snapshot.close()
	path := filepath.Join(folder, ad.file.Cluster.Name+time.Now().UTC().Format("-20060102T150405Z")+".db"+backup.KeptSuffix)
	return path, keepSnapshot(ctx, s, path, snapshot.content)
}
