package store

import (
	"context"
	"fmt"
)

// AgreeOnKey makes sure that the key file is the one that the other processes
// on an outside NATS have. The first of all decides, and makes the file if it
// has none, which it reports.
func (s *Store) AgreeOnKey(ctx context.Context) (made bool, err error) {
	if err := s.createSharedStreams(ctx); err != nil {
		return false, err
	}
	existed := exists(s.keyFile)
	_, err = s.editRoster(ctx, func(r *Roster) error {
		// With no cluster and no daemon, nothing depends on an earlier choice.
		if r.Key != "" && (r.HasDaemon() || len(r.Clusters()) > 0) {
			return s.checkKey(r.Key)
		}
		identity, err := s.commonIdentity(ctx, nil)
		if err == nil {
			r.Key = identity.Recipient().String()
		}
		return err
	})
	if err != nil {
		return false, err
	}
	identity, err := ReadKeyFile(s.keyFile)
	if err == nil {
		s.agreedKey.Store(new(identity.Recipient().String()))
	}
	return !existed, err
}

func (s *Store) checkKey(want string) error {
	if !exists(s.keyFile) {
		return s.wrongKey("is missing", want)
	}
	identity, err := ReadKeyFile(s.keyFile)
	if err == nil && identity.Recipient().String() != want {
		return s.wrongKey("holds another key", want)
	}
	return err
}

// matchKey compares the roster with the key that was agreed on, and enters that in a roster that has none.
func (s *Store) matchKey(r *Roster) error {
	switch ours := s.agreedKey.Load(); {
	case ours == nil:
	case r.Key == "":
		r.Key = *ours
	case r.Key != *ours:
		return s.wrongKey("holds another key", r.Key)
	}
	return nil
}

func (s *Store) wrongKey(problem, want string) error {
	return fmt.Errorf("%w: %s %s, and all who share %s need the one whose public key is %s; copy it from another daemon, or name it with --key-file",
		ErrWrongKey, s.keyFile, problem, s.Place(), want)
}
