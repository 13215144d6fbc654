package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// stance is what a command does where no daemon is running.
type stance int

const (
	// visit opens the folder for a moment, and acts on no host.
	visit stance = iota
	// act runs the loop in the command's own process.
	act
	// await waits for a daemon.
	await
	// lead is act, but on an outside NATS it takes the cluster over from any daemon for as long as it runs.
	lead
)

const (
	// A process that has taken the folder takes commands within this long.
	startPatience = time.Minute
	// One that has stopped answering lets go of it within this long, if it is ending.
	stopPatience = 4 * time.Second
)

// errNoState means that the state folder holds no such cluster, or none at all.
var errNoState = errors.New("there is no cluster")

// session is a command's connection to one cluster.
type session struct {
	app     *app
	stance  stance
	cluster string
	// create says that the cluster need not exist yet.
	create bool

	// byDaemon says that a daemon holds the state folder, or did.
	byDaemon bool

	store      *store.Store
	controller controller
	manager    *manager
}

// open connects to the cluster of that name or, with none, to the one that is meant.
func (a *app) open(ctx context.Context, cluster string, stance stance) (*session, error) {
	s := &session{app: a, stance: stance, cluster: cluster}
	return s, s.connect(ctx)
}

func (a *app) storeOptions(role store.Role) store.Options {
	return store.Options{Dir: a.settings.StateDir, KeyFile: a.settings.KeyFile, Outside: a.outside(), Role: role, Logger: a.quietLogger()}
}

// connect tries until the folder's holder, if it has one, is ready or gone.
func (s *session) connect(ctx context.Context) error {
	patience := startPatience
	if s.stance == await {
		patience = 0
	}
	began := time.Now()
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		s.close()
		err := s.connectOnce(ctx)
		switch {
		case err == nil:
			return struct{}{}, nil
		case errors.Is(err, errGone), errors.As(err, new(*store.HeldError)):
		case errors.Is(err, store.ErrNoAnswer) && (s.byDaemon || time.Since(began) < stopPatience):
		case s.stance == await && (errors.Is(err, store.ErrNoDaemon) || errors.Is(err, errNoState) || errors.Is(err, store.ErrUnavailable)):
		default:
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(patience), backoff.WithBackOff(quickBackOff()))
	if err != nil {
		s.close()
	}
	return err
}

func (s *session) connectOnce(ctx context.Context) (err error) {
	a := s.app
	if a.outside() != nil {
		return s.connectOutside(ctx)
	}
	s.store, err = store.Attach(ctx, a.storeOptions(""))
	switch {
	case err == nil:
		s.controller = &remote{store: s.store}
	case !errors.Is(err, store.ErrNoDaemon) || s.stance == await:
		return err
	case !s.create && !store.Exists(a.settings.StateDir):
		return a.noClusterYet("")
	case s.stance == visit:
		if s.store, err = store.Open(ctx, a.storeOptions(store.RoleVisitor)); err != nil {
			return err
		}
		s.controller = offline{a.settings, s.store}
	default:
		options := a.storeOptions(store.RoleActor)
		// Other commands reach this one as they would a daemon.
		options.Listen = "127.0.0.1:0"
		if s.store, err = store.Open(ctx, options); err != nil {
			return err
		}
	}
	if err := s.chooseCluster(ctx); err != nil {
		if s.attached() && !errors.Is(err, errNoState) && hungUp(ctx, s.store) {
			return errGone
		}
		return err
	}
	if s.controller == nil {
		s.tidySnapshots(ctx)
		s.manager = newManager(context.WithoutCancel(ctx), a.settings, s.store, a.quietLogger())
		s.manager.only, s.controller = s.cluster, s.manager
		return s.manager.listen(s.manager.ctx, "")
	}
	if s.attached() {
		// A daemon takes connections before it takes commands.
		result, err := (&remote{store: s.store}).call(ctx, question{Cluster: s.cluster})
		if errors.Is(err, errGone) {
			return err
		}
		s.byDaemon = result.Daemon
	}
	return nil
}

// tidySnapshots is for a command that runs the loop, as a daemon does it when it starts.
func (s *session) tidySnapshots(ctx context.Context) {
	if err := tidySnapshots(ctx, s.app.settings, s.store); err != nil {
		s.app.notef("warning: %v", err)
	}
}

func (s *session) attached() bool {
	_, ok := s.controller.(*remote)
	return ok
}

func (s *session) chooseCluster(ctx context.Context) error {
	if s.create {
		return nil
	}
	names, err := s.store.Clusters(ctx)
	if err != nil {
		return err
	}
	if s.cluster == "" {
		s.cluster = s.app.settings.Cluster
	}
	switch {
	case len(names) == 0:
		return s.app.noClusterYet(s.cluster)
	case slices.Contains(names, s.cluster):
		return nil
	case s.cluster != "":
		return s.app.noCluster(s.cluster, "name one that is there ("+abridge(names, 8)+"), or build it with reckon apply -f FILE")
	}
	// A cluster that has been destroyed has no file any more, and is meant only if it is alone.
	known, err := readSources(s.app.settings.StateDir)
	if err != nil {
		return err
	}
	kept := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !known.describes(name) })
	switch {
	case len(names) == 1:
		s.cluster = names[0]
	case len(kept) == 1 && !s.store.Shared():
		s.cluster = kept[0]
	default:
		return usageErrorf("%s holds several clusters (%s); name one with --cluster", s.app.place(), strings.Join(names, ", "))
	}
	return nil
}

// noCluster is about the cluster of that name, or about any if the name is empty.
func (a *app) noCluster(name, fix string) error {
	return fmt.Errorf("%w%s in %s; %s", errNoState, prefixed(" ", name), a.place(), fix)
}

func (a *app) noClusterYet(name string) error {
	return a.noCluster(name, "build one with reckon apply -f FILE, or "+a.elsewhere())
}

func (s *session) close() {
	if s.manager != nil {
		s.manager.stop()
	}
	if s.store != nil {
		if err := s.store.Close(); err != nil {
			s.app.notef("close the state folder: %v", err)
		}
	}
	s.store, s.controller, s.manager = nil, nil, nil
}

func (s *session) log(ctx context.Context) (*store.Log, error) { return s.store.Log(ctx, s.cluster) }

// send makes a request in the operator's name.
func (s *session) send(ctx context.Context, request reconciler.Request) (reconciler.Reply, error) {
	request.By, request.Message = operator(), s.app.why
	return s.controller.handle(ctx, s.cluster, message{Request: request})
}

// report describes the cluster. If the daemon has gone, it first connects afresh.
func (s *session) report(ctx context.Context) (plan.Report, error) {
	for {
		report, err := s.controller.report(ctx, s.cluster)
		if s.manager != nil && s.manager.ctx.Err() != nil {
			return report, s.manager.stopped()
		}
		if !errors.Is(err, errGone) {
			return report, err
		}
		// Whoever stops a daemon means to stop its work, or to start it again.
		if s.byDaemon && s.stance != await {
			s.stance = await
			s.app.notef("the daemon has stopped; waiting for it to come back")
		}
		if err := s.connect(ctx); err != nil {
			return report, err
		}
	}
}

// until polls the report until done says so. A report is a copy of what the
// loop has at hand, so asking often costs the loop nothing.
func (s *session) until(ctx context.Context, done func(plan.Report) (bool, error)) (plan.Report, error) {
	var last plan.Report
	pause := &backoff.ExponentialBackOff{InitialInterval: 10 * time.Millisecond, Multiplier: 1.2, MaxInterval: 100 * time.Millisecond}
	for told := false; ; {
		report, err := s.report(ctx)
		// Work that has begun goes on when NATS is back.
		if errors.Is(err, store.ErrUnavailable) && last.Cluster != "" && s.controller != nil {
			if !told {
				s.app.notef("%v; waiting for it", err)
			}
			told = true
			continue
		}
		if err != nil {
			return last, err
		}
		if report.Sequence != last.Sequence {
			pause.Reset()
		}
		last = report
		// Until a loop has replayed its log, it has nothing to say.
		if _, isOffline := s.controller.(offline); report.Live || report.Trouble != "" || isOffline {
			if finished, err := done(report); finished || err != nil {
				return report, err
			}
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}

// current returns the first report that says something.
func (s *session) current(ctx context.Context) (plan.Report, error) {
	return s.until(ctx, func(plan.Report) (bool, error) { return true, nil })
}

// openState opens the cluster that is meant for a visit, and folds its log.
func (a *app) openState(ctx context.Context) (*session, *fsm.State, error) {
	s, err := a.open(ctx, "", visit)
	if err != nil {
		return s, nil, err
	}
	state, err := s.state(ctx)
	return s, state, err
}

// state folds the cluster's log.
func (s *session) state(ctx context.Context) (*fsm.State, error) {
	log, err := s.log(ctx)
	if err != nil {
		return nil, err
	}
	return reconciler.Replay(ctx, s.cluster, log)
}

func (s *session) replay(ctx context.Context, handle func(events.Event) error) error {
	log, err := s.log(ctx)
	if err != nil {
		return err
	}
	return log.Replay(ctx, handle)
}

func (a *app) readLog(ctx context.Context, cluster string) (plan.Report, *fsm.State, error) {
	s, err := a.open(ctx, cluster, visit)
	defer s.close()
	if err != nil {
		return plan.Report{}, nil, err
	}
	state, err := s.state(ctx)
	if err != nil {
		return plan.Report{}, nil, err
	}
	return plan.NewReport(state, plan.Plan{}), state, nil
}

// observeAfresh returns once the loop has looked at every host.
func (s *session) observeAfresh(ctx context.Context) error {
	if _, err := s.send(ctx, reconciler.Request{Observe: true}); err != nil {
		return err
	}
	_, err := s.until(ctx, func(report plan.Report) (bool, error) { return !report.Observing || report.Trouble != "", nil })
	return err
}
