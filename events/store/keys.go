package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"filippo.io/age"
)

var keyName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)

func checkKeyName(name string) error {
	if !keyName.MatchString(name) {
		return fmt.Errorf("%q cannot name a key; use letters, digits, dashes and underscores", name)
	}
	return nil
}

// PutKey seals a secret and stores it. It never overwrites: a name that is
// taken gives [ErrKeyExists]. It makes the key file if there is none and
// nothing in the store is sealed yet.
func (l *Log) PutKey(ctx context.Context, name string, secret []byte) error {
	if err := checkKeyName(name); err != nil {
		return err
	}
	identity, err := l.store.identityForWriting(ctx, l)
	if err != nil {
		return err
	}
	sealed, err := sealTo(secret, identity.Recipient())
	if err != nil {
		return err
	}
	return l.putSealed(ctx, name, sealed)
}

func (l *Log) putSealed(ctx context.Context, name string, sealed []byte) error {
	err := l.keys.writeOnce(ctx, newMessage(l.keys.subject(name), sealedType, sealed))
	if !errors.Is(err, errConflict) {
		return err
	}
	if err := l.keys.markAll(ctx); err != nil {
		return err
	}
	// No two seals are alike, so the same bytes are this very write, whose acknowledgement was lost.
	if found, err := l.sealedKey(ctx, name); err == nil && bytes.Equal(found, sealed) {
		return nil
	}
	return fmt.Errorf("%w: %s of %s", ErrKeyExists, name, l.cluster)
}

// Key returns the secret of that name, or [ErrNoKey] if none was ever stored.
func (l *Log) Key(ctx context.Context, name string) ([]byte, error) {
	sealed, err := l.sealedKey(ctx, name)
	if err != nil {
		return nil, err
	}
	return l.openKey(name, sealed)
}

func (l *Log) openKey(name string, sealed []byte) ([]byte, error) {
	secret, err := withKeyFile(l.store.keyFile)(sealed)
	if errors.Is(err, errBadSeal) {
		return nil, l.keys.damage("key %s is altered", name)
	}
	return secret, err
}

func (l *Log) sealedKey(ctx context.Context, name string) ([]byte, error) {
	if err := checkKeyName(name); err != nil {
		return nil, err
	}
	// The list comes from the server's memory, so it still has a key that has
	// since become unreadable on disk.
	names, err := l.keyNames(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, name) {
		return nil, fmt.Errorf("%w: %s of %s", ErrNoKey, name, l.cluster)
	}
	found, err := l.keys.open(ctx)
	if err != nil {
		return nil, err
	}
	message, err := l.keys.get(ctx, found, name)
	if err != nil {
		return nil, fmt.Errorf("read key %s: %w", name, err)
	}
	if message == nil {
		return nil, l.keys.damage("key %s is unreadable", name)
	}
	return message.Data, nil
}

func (l *Log) keyNames(ctx context.Context) ([]string, error) { return l.keys.list(ctx, "*") }

// KeyFile returns the identity that seals the store's keys. It makes the key file as [Log.PutKey] does.
func (s *Store) KeyFile(ctx context.Context) (*age.X25519Identity, error) {
	return s.identityForWriting(ctx, nil)
}

// identityForWriting returns an identity that opens the keys that the store has
// already. With any other, no one key file would open them all.
func (s *Store) identityForWriting(ctx context.Context, l *Log) (*age.X25519Identity, error) {
	if !s.shared {
		identity, err := s.commonIdentity(ctx, l)
		if err == nil {
			s.noteKeyFile()
		}
		return identity, err
	}
	// A key file that is made must be told of, which is for the caller of AgreeOnKey to do.
	if _, err := ReadKeyFile(s.keyFile); err != nil {
		return nil, err
	}
	if _, err := s.AgreeOnKey(ctx); err != nil {
		return nil, err
	}
	return ReadKeyFile(s.keyFile)
}

// commonIdentity tries the key file on the store's logs, first on l unless that is nil.
func (s *Store) commonIdentity(ctx context.Context, l *Log) (*age.X25519Identity, error) {
	others, err := s.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	var logs []*Log
	if l != nil {
		logs = append(logs, l)
	}
	for _, cluster := range others {
		logs = append(logs, s.newLog(clustersDir, cluster))
	}

	mayBeSealed := false
	for _, log := range logs {
		sealed, err := log.triesKeyFile(ctx)
		if _, damaged := errors.AsType[*DamageError](err); damaged && log != l {
			mayBeSealed = true
			continue
		}
		if err != nil {
			return nil, err
		}
		if sealed {
			return ReadKeyFile(s.keyFile)
		}
	}
	if !mayBeSealed && !exists(s.keyFile) {
		if err := createKeyFile(s.keyFile); err != nil {
			return nil, fmt.Errorf("make the key file %s: %w", s.keyFile, err)
		}
	}
	return ReadKeyFile(s.keyFile)
}

// triesKeyFile opens one thing that the log holds sealed, and reports whether there is one.
func (l *Log) triesKeyFile(ctx context.Context) (sealed bool, err error) {
	names, err := l.keyNames(ctx)
	if err != nil {
		return false, err
	}
	if len(names) > 0 {
		_, err = l.Key(ctx, names[0])
		return true, err
	}
	blobs, err := l.blobStream(ctx)
	if err != nil || blobs.kind == plainKind {
		return false, err
	}
	digests, err := blobs.blobDigests(ctx)
	if err != nil || len(digests) == 0 {
		return false, err
	}
	blob, err := blobs.blob(ctx, digests[0])
	if err == nil {
		_, err = blob.open(withKeyFile(l.store.keyFile))
	}
	return true, err
}

// noteKeyFile leaves the path of a key file that lies elsewhere in the state
// folder, so that a command that only reads needs no --key-file.
func (s *Store) noteKeyFile() {
	path, err := filepath.Abs(s.keyFile)
	noted, _ := os.ReadFile(s.folder.path(keyPathFile))
	if err != nil || s.shared || s.hasOwnKeyFile() || string(noted) == path {
		return
	}
	if err := writeFile(s.folder.path(keyPathFile), []byte(path)); err != nil {
		s.logger.Warn().Err(err).Msg("commands on this state folder will need --key-file")
	}
}

func (s *Store) hasOwnKeyFile() bool { return filepath.Clean(s.keyFile) == s.folder.path(ownKeyFile) }

// keyFileForBlobs returns the key file or, if none was named and the state folder has none, the one that was noted.
func (s *Store) keyFileForBlobs() string {
	if noted, err := os.ReadFile(s.folder.path(keyPathFile)); err == nil && s.hasOwnKeyFile() && !exists(s.keyFile) {
		return string(noted)
	}
	return s.keyFile
}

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
