package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/render"
)

func (b *bench) downloadsDir() string { return filepath.Join(b.dir, "downloads") }

// programsDir holds a link to each program of a site's cluster, for the baselines.
func (s *site) programsDir() string { return filepath.Join(s.dir, "programs") }

// warm puts the cluster's releases into the download cache, so that reckon and the baselines start from the same unpacked programs.
func (s *site) warm(ctx context.Context, c cluster) error {
	file, err := config.Parse("cluster.yaml", s.text(c))
	if err != nil {
		return err
	}
	releases := []fsm.ReleaseID{{Project: fsm.ProjectEtcd, Version: file.Cluster.Etcd.Version, Arch: runtime.GOARCH}}
	if fleet := (render.Fleet{Spec: file.Cluster, Defaults: fsm.EveryDefault()}); fleet.Spec.Kubernetes != nil {
		releases = append(releases, fleet.ReleasesOf(render.Node{Arch: runtime.GOARCH, ControlPlane: true})...)
	}
	if err := errors.Join(os.RemoveAll(s.programsDir()), os.Mkdir(s.programsDir(), 0o700)); err != nil {
		return err
	}
	cache := artifact.NewCache(s.downloadsDir())
	for _, release := range releases {
		programs, err := cache.Fetch(ctx, live.SourceOf(release), c.mirror, nil)
		if err != nil {
			return err
		}
		for name, program := range programs {
			if err := os.Symlink(program.Path, filepath.Join(s.programsDir(), name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// shareDownloads gives the site's state folder that cache.
func (s *site) shareDownloads() error {
	if err := os.MkdirAll(s.stateDir(), 0o700); err != nil {
		return err
	}
	if err := os.Symlink(s.downloadsDir(), filepath.Join(s.stateDir(), "downloads")); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
