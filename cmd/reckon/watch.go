package main

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
)

// A reading that could not be recorded is offered again after this long.
const rereadDelay = 2 * time.Second

// watch submits each edit of a file, or of one that it names. It calls started
// once it has dealt with the first reading.
func (k *keeper) watch(path string, hangUps <-chan os.Signal, started func()) {
	readings := config.Watch(k.ctx, path, hangUps)
	started = sync.OnceFunc(started)
	var reading config.Reading
	var again <-chan time.Time
	for {
		var open bool
		select {
		case reading, open = <-readings:
			if !open {
				return
			}
		case <-again:
		}
		err := k.offer(path, reading)
		if err != nil && again == nil && k.ctx.Err() == nil {
			k.logger.Error().Err(err).Str("file", path).Msg("the file's edit is not recorded yet")
		}
		if again = nil; err != nil {
			again = time.After(rereadDelay)
		}
		started()
	}
}

func (k *keeper) offer(path string, reading config.Reading) error {
	known, err := readSources(k.settings.StateDir)
	if err != nil {
		return err
	}
	last, file := known[path], reading.File
	if last.File != "" && reading.Digest == last.File {
		return nil
	}
	offer := message{FileDigest: reading.Digest, Request: reconciler.Request{
		Op: reconciler.OpSubmit, By: operator(), File: &reconciler.File{Path: path, Watched: true, Previous: last.Spec},
	}}
	if problem := reading.Err; problem != nil {
		if last.Cluster == "" {
			k.logger.Error().Err(problem).Str("file", path).Msg("the file is invalid")
			return nil
		}
		offer.Op, offer.File.Problem = reconciler.OpReject, problem.Error()
		_, err := k.handle(k.ctx, last.Cluster, offer)
		return err
	}
	for _, warning := range file.Warnings {
		k.logger.Warn().Msg(warning.String())
	}
	if last.Cluster == "" {
		if isNew, err := k.meet(file); !isNew || err != nil {
			return err
		}
	}
	offer.File.Spec = file.Cluster
	_, err = k.handle(k.ctx, cmp.Or(last.Cluster, file.Cluster.Name), offer)
	return err
}

// meet takes note of a file that this state folder has never seen, and reports
// whether its cluster is new. If it is not, the file may be a stale copy, and
// only its later edits count.
func (k *keeper) meet(file *config.File) (isNew bool, err error) {
	name, spec := file.Cluster.Name, reconciler.SpecDigest(file.Cluster)
	if _, err := k.handle(k.ctx, name, message{}); err != nil {
		if errors.Is(err, store.ErrNoCluster) {
			return true, nil
		}
		return false, err
	}
	report, err := k.report(k.ctx, name)
	if err != nil || report.Revision == 0 {
		return true, err
	}
	if report.Digest != spec {
		k.logger.Warn().Str("file", file.Path).Int("revision", report.Revision).
			Msg("the file differs from the revision in force, which came from elsewhere and stays; to put the file in force: reckon apply -f " + file.Path)
	}
	k.editing.Lock()
	defer k.editing.Unlock()
	return false, editSources(k.settings.StateDir, func(known sources) { known[file.Path] = source{name, file.Digest, spec} })
}
