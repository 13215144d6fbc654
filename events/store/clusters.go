package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/gofrs/flock"
)

// clusterName has no "_", which stands for a dot in streams and subjects.
var clusterName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,127}$`)

// Clusters returns the sorted names of the clusters that have a log, damaged or not.
func (s *Store) Clusters(ctx context.Context) ([]string, error) {
	if err := s.restartIfFailed(ctx); err != nil {
		return nil, err
	}
	// A stream whose marks are lost counts too, so that it is reported.
	streamed, err := ask(ctx, s, s.streamedClusters)
	if err != nil {
		return nil, fmt.Errorf("list the clusters: %w", err)
	}
	marked, pending, err := s.markedClusters(ctx)
	if err != nil {
		return nil, err
	}
	if s.shared {
		// There, to delete all of a log's streams is the way to be rid of it.
		marked = nil
	}
	streamed = slices.DeleteFunc(streamed, func(name string) bool { return slices.Contains(pending, name) })
	return slices.Compact(slices.Sorted(slices.Values(append(streamed, marked...)))), nil
}

func (s *Store) streamedClusters(ctx context.Context) ([]string, error) {
	var names []string
	streams := s.js[accountEvents].StreamNames(ctx)
	for stream := range streams.Name() {
		for _, k := range kinds {
			if name, ok := k.cluster(stream); ok {
				names = append(names, name)
			}
		}
	}
	return names, streams.Err()
}

// markedClusters returns those whose logs were made, and those whose logs are being made.
func (s *Store) markedClusters(ctx context.Context) (made, pending []string, err error) {
	if !s.shared {
		if pending, err = s.folder.clustersIn(pendingDir); err == nil {
			made, err = s.folder.clustersIn(clustersDir)
		}
		return made, pending, err
	}
	content, _, err := s.rosterRecord().read(ctx)
	if err != nil {
		return nil, nil, err
	}
	r, err := decodeRoster(content)
	return r.Clusters(), slices.DeleteFunc(slices.Collect(maps.Keys(r.Assignments)), r.Has), err
}

// Log opens a cluster's log. It gives [ErrNoCluster] if there is none, and a
// [*DamageError] if any of its events, blobs or keys is known to be lost.
func (s *Store) Log(ctx context.Context, cluster string) (*Log, error) {
	clusters, err := s.Clusters(ctx)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(clusters, cluster) {
		return nil, fmt.Errorf("%w: %q has no log in %s", ErrNoCluster, cluster, s.Place())
	}
	log := s.newLog(clustersDir, cluster)
	err = log.withBlobs(ctx, func(blobs stream) error {
		for _, stream := range []stream{log.events, blobs, log.keys} {
			if _, err := stream.open(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return log, nil
}

// CreateLog opens a cluster's log, and first creates it if there is none.
func (s *Store) CreateLog(ctx context.Context, cluster string) (*Log, error) {
	if log, err := s.Log(ctx, cluster); !errors.Is(err, ErrNoCluster) {
		return log, err
	}
	err := s.Create(ctx, cluster, func(*Log) error { return nil })
	if err != nil && !errors.Is(err, ErrClusterExists) {
		return nil, err
	}
	return s.Log(ctx, cluster)
}

// Create makes a cluster's log and has fill write to it. The cluster exists
// only once its marks have moved from pendingDir to clustersDir, in one rename.
func (s *Store) Create(ctx context.Context, cluster string, fill func(*Log) error) (err error) {
	if !clusterName.MatchString(cluster) {
		return fmt.Errorf("%q cannot name a cluster; use lower-case letters, digits, dots and dashes", cluster)
	}
	if s.shared {
		return s.createShared(ctx, cluster, fill)
	}
	if err := s.folder.checkRoom(0); err != nil {
		return err
	}
	lock := flock.New(s.folder.path("pending.lock"))
	if err := await(ctx, lock.TryLock); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	if clusters, err := s.Clusters(ctx); err != nil {
		return err
	} else if slices.Contains(clusters, cluster) {
		return fmt.Errorf("%w: %s has a log of %s; import into another folder with --state-dir", ErrClusterExists, s.folder, cluster)
	}

	log := s.newLog(pendingDir, cluster)
	if err = log.makePending(ctx); err == nil {
		err = log.build(ctx, fill)
	}
	if err != nil {
		// What cannot be discarded now stays pending, and goes at the next try or start.
		if err := log.discard(context.WithoutCancel(ctx)); err != nil {
			s.logger.Warn().Err(err).Str("cluster", cluster).Msg("could not remove an unfinished log")
		}
		return explainFull(string(s.folder), err)
	}
	return explainFull(string(s.folder), move(s.folder.path(pendingDir, cluster), s.folder.path(clustersDir, cluster)))
}

func (l *Log) makePending(ctx context.Context) error {
	if err := l.discard(ctx); err != nil {
		return err
	}
	f := l.store.folder
	if err := os.Mkdir(f.path(pendingDir, l.cluster), 0o700); err != nil {
		return err
	}
	return syncPath(f.path(pendingDir))
}

func (l *Log) build(ctx context.Context, fill func(*Log) error) error {
	if err := l.store.raiseFormat(ctx); err != nil {
		return err
	}
	for _, stream := range l.streams() {
		if err := stream.create(ctx); err != nil {
			return err
		}
	}
	return fill(l)
}

// discard removes the log if it is pending.
func (l *Log) discard(ctx context.Context) error {
	marks := l.store.folder.path(pendingDir, l.cluster)
	if !exists(marks) {
		return nil
	}
	if err := l.deleteStreams(ctx, func() bool { return true }); err != nil {
		return err
	}
	return os.RemoveAll(marks)
}

func (l *Log) deleteStreams(ctx context.Context, mayDelete func() bool) error {
	for _, stream := range append(l.streams(), l.plain) {
		if err := stream.delete(ctx, mayDelete); err != nil {
			return err
		}
	}
	return nil
}
