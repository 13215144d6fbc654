package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// keeper runs the loops of the process that holds the state folder: the daemon,
// or a command that acts where there is none.
type keeper struct {
	settings config.Settings
	store    *store.Store
	logger   zerolog.Logger
	onEvent  func(events.Event)
	// only, if set, is the one cluster that it takes requests for.
	only string

	// ctx ends when the keeper is stopped, or with the error of a loop that cannot go on.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup

	mu    sync.Mutex
	loops map[string]*reconciler.Loop
	// editing keeps the record of sources in the order of the requests.
	editing sync.Mutex
}

func newKeeper(ctx context.Context, settings config.Settings, s *store.Store, logger zerolog.Logger) *keeper {
	k := &keeper{settings: settings, store: s, logger: logger, loops: map[string]*reconciler.Loop{}}
	k.ctx, k.cancel = context.WithCancelCause(ctx)
	return k
}

func (k *keeper) stop() {
	k.mu.Lock()
	k.cancel(nil)
	k.mu.Unlock()
	k.running.Wait()
}

// loop returns a cluster's loop, and starts it if need be.
func (k *keeper) loop(name string, create bool) (*reconciler.Loop, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.ctx.Err() != nil:
		return nil, k.stopped()
	case k.loops[name] != nil:
		return k.loops[name], nil
	case k.only != "" && name != k.only:
		return nil, fmt.Errorf("another reckon command is acting on cluster %s from this state folder; wait for it to end, or run reckon serve", k.only)
	}
	open := k.store.Log
	if create {
		open = k.store.CreateLog
	}
	log, err := open(k.ctx, name)
	if err != nil {
		return nil, err
	}
	world := live.New(log, k.settings)
	loop := reconciler.New(reconciler.Options{
		Cluster: name, Log: log, World: world, Holder: machineName() + ":" + k.settings.StateDir,
		LookInterval: k.settings.LookInterval, Logger: k.logger.With().Str("cluster", name).Logger(), OnEvent: k.onEvent,
	})
	k.loops[name] = loop
	k.running.Go(func() {
		defer world.Close()
		if err := loop.Run(k.ctx); err != nil {
			k.cancel(err)
		}
	})
	return loop, nil
}

func (k *keeper) stopped() error {
	if cause := context.Cause(k.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return errGone
}

// handle implements [controller].
func (k *keeper) handle(ctx context.Context, name string, message message) (reconciler.Reply, error) {
	request := message.Request
	loop, err := k.loop(name, request.Op == reconciler.OpSubmit)
	if err != nil {
		return reconciler.Reply{}, err
	}
	k.editing.Lock()
	defer k.editing.Unlock()
	reply, err := loop.Handle(ctx, request)
	if errors.Is(err, reconciler.ErrStopped) || err != nil && k.ctx.Err() != nil {
		<-k.ctx.Done()
		return reply, k.stopped()
	}
	if err != nil {
		return reply, err
	}
	return reply, editSources(k.settings.StateDir, func(known sources) {
		switch file := request.File; {
		case request.Op == reconciler.OpDestroy:
			maps.DeleteFunc(known, func(_ string, source source) bool { return source.Cluster == name })
		case request.Op == reconciler.OpSubmit && reply.Refusal == "":
			known[file.Path] = source{name, message.FileDigest, reconciler.SpecDigest(file.Spec)}
		case file != nil && file.Watched:
			known[file.Path] = source{Cluster: name, Spec: known[file.Path].Spec}
		}
	})
}

// report implements [controller].
func (k *keeper) report(_ context.Context, name string) (plan.Report, error) {
	loop, err := k.loop(name, false)
	if err != nil {
		return plan.Report{}, err
	}
	return loop.Report(), nil
}

func (k *keeper) reports() []plan.Report {
	k.mu.Lock()
	defer k.mu.Unlock()
	var reports []plan.Report
	for _, name := range slices.Sorted(maps.Keys(k.loops)) {
		reports = append(reports, k.loops[name].Report())
	}
	return reports
}
