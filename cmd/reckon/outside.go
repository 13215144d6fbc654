package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cenkalti/backoff/v5"

	"github.com/reckon/reckon/events/store"
)

// outside returns how to reach the outside NATS, or nil if the logs lie in the state folder.
func (a *app) outside() *store.Outside {
	nats := a.settings.NATS
	if nats.URL == "" {
		return nil
	}
	return &store.Outside{
		URL: nats.URL, Credentials: store.Credentials{User: nats.User, Password: nats.Password},
		CredsFile: nats.CredsFile, CAFile: nats.CAFile, CertFile: nats.CertFile, KeyFile: nats.KeyFile,
	}
}

// place tells a person where the logs lie.
func (a *app) place() string {
	if a.outside() != nil {
		return "NATS at " + a.settings.NATS.URL
	}
	return a.settings.StateDir
}

// elsewhere tells a person how to name another place.
func (a *app) elsewhere() string {
	if a.outside() != nil {
		return "name another with --nats-url"
	}
	return "name another folder with --state-dir"
}

// connectOutside is connectOnce on an outside NATS.
func (s *session) connectOutside(ctx context.Context) (err error) {
	a := s.app
	if s.store, err = store.Open(ctx, a.storeOptions(store.RoleVisitor)); err != nil {
		return err
	}
	if err := s.chooseCluster(ctx); err != nil {
		return err
	}
	roster, err := s.store.Roster(ctx)
	if err != nil {
		return err
	}
	s.byDaemon = roster.HasDaemon() && s.stance != lead
	switch {
	case s.stance != lead && (roster.HasDaemon() || roster.Leader(s.cluster) != ""):
		s.controller = &remote{store: s.store, stateDir: a.settings.StateDir}
	case s.stance == visit:
		s.controller = offline{a.settings, s.store}
	case s.stance == await:
		return fmt.Errorf("%w on %s", store.ErrNoDaemon, a.place())
	default:
		return s.standIn(ctx)
	}
	return nil
}

// agreeOnKey comes before anything is sealed in an outside NATS.
func (a *app) agreeOnKey(ctx context.Context, s *store.Store) error {
	if !s.Shared() {
		return nil
	}
	made, err := s.AgreeOnKey(ctx)
	if made {
		a.notef("Made the key file %s. Every daemon that shares this NATS needs a copy.", a.settings.KeyFile)
	}
	return err
}

// standIn has the command lead its cluster, as a daemon would.
func (s *session) standIn(ctx context.Context) error {
	a := s.app
	if err := os.MkdirAll(a.settings.StateDir, 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder: %w; choose another with --state-dir", err)
	}
	if err := a.agreeOnKey(ctx, s.store); err != nil {
		return err
	}
	if _, err := s.store.Enroll(ctx); err != nil {
		return err
	}
	s.tidySnapshots(ctx)
	k := newManager(context.WithoutCancel(ctx), a.settings, s.store, a.quietLogger())
	k.only, s.manager, s.controller = s.cluster, k, k.controller()
	insist := s.stance == lead
	k.running.Go(func() {
		k.lead(store.RoleActor, func(lease *store.Lease, ctx context.Context) (store.Roster, error) {
			return lease.Claim(ctx, k.only, insist)
		})
	})
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		switch {
		case k.ctx.Err() != nil:
			return struct{}{}, backoff.Permanent(k.stopped())
		case k.checkLease() != nil:
			return struct{}{}, fmt.Errorf("%s grants no lease", a.place())
		case insist && k.kept()[k.only] == nil:
			return struct{}{}, errors.New("another reckon command is acting on cluster " + k.only + "; wait for it to end")
		}
		return struct{}{}, nil
	}, backoff.WithMaxElapsedTime(leaderPatience), backoff.WithBackOff(quickBackOff()))
	return err
}
