package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/containerd"
	"github.com/reckon/reckon/e2e/lab"
)

// benchTransfer counts what a new worker receives from the daemon, over 100 Mbit/s. Only SSH uses the
// hosts' first cards: the cluster's own traffic and the mirror are on the second network.
func benchTransfer(ctx context.Context, b *bench) (rows []row, err error) {
	releases, err := kubernetesMirror(ctx)
	if err == nil {
		_, err = lab.Mirror(ctx, os.Stderr, etcdVersion)
	}
	if err != nil {
		return nil, err
	}
	err = b.onSite(ctx, 3, func(s *site) (err error) {
		first, second := s.lab.Host(2), s.lab.Host(3)
		c := etcdOn(s.lab.Hosts()[:1])
		c.workers, c.mirror, c.secondNetwork = []*lab.Host{first}, releases, true
		if c.registry, err = s.lab.StartRegistry(ctx); err != nil {
			return err
		}
		bundle, err := s.bundle(ctx, c)
		if err != nil {
			return err
		}
		c.mirror = bundle
		join := func() (time.Duration, error) { return s.apply(ctx, c) }
		sent, err := megabytesTo(ctx, first, "reckon with a folder", join)
		if err != nil {
			return err
		}

		listener, err := s.lab.ListenForHosts()
		if err != nil {
			return err
		}
		server := http.Server{Handler: http.FileServer(http.Dir(bundle)), ReadHeaderTimeout: time.Minute}
		go server.Serve(listener) //nolint:errcheck // The workers would be sent everything, which the table shows.
		defer server.Close()
		c.workers, c.mirror = append(c.workers, second), "http://"+listener.Addr().String()
		downloaded, err := megabytesTo(ctx, second, "reckon with a URL", join)
		if err := errors.Join(err, checkNodes(ctx, c), s.linkParcels(ctx, first, bundle)); err != nil {
			return err
		}

		plain, err := megabytesTo(ctx, first, "the baseline", func() (time.Duration, error) {
			return s.script(ctx, "send.sh", cluster{workers: []*lab.Host{first}})
		})
		beside := func(work string, ours float64, goal string, met bool) row {
			return row{work, fmt.Sprintf("%.2f MB", ours), fmt.Sprintf("%.2f MB", plain), fmt.Sprintf("%.3f", ours/plain), goal, met}
		}
		if err == nil {
			rows = []row{
				beside("sent to a new worker: 100 Mbit/s, the mirror is a folder", sent, "0.5 x", sent <= plain/2),
				beside("sent to a new worker: it can reach the mirror", downloaded, "1 MB", downloaded < 1),
			}
		}
		return err
	}, lab.WithSecondNetwork())
	return rows, err
}

// megabytesTo returns what a host's first card receives during some work.
func megabytesTo(ctx context.Context, h *lab.Host, who string, work func() (time.Duration, error)) (float64, error) {
	before, err := h.Received(ctx)
	if err := errors.Join(err, h.Throttle(100)); err != nil {
		return 0, err
	}
	took, err := work()
	if err != nil {
		return 0, err
	}
	after, err := h.Received(ctx)
	megabytes := float64(after-before) / 1e6
	progressf("transfer: %s sent %.2f MB to %s, and took %s", who, megabytes, h.Name(), seconds(took))
	return megabytes, err
}

// bundle returns a folder with the cluster's releases and images.
func (s *site) bundle(ctx context.Context, c cluster) (folder string, err error) {
	file, folder := filepath.Join(s.dir, "bundle.yaml"), filepath.Join(s.dir, "bundle")
	if err := errors.Join(s.warm(ctx, c), os.WriteFile(file, s.text(c), 0o600)); err != nil {
		return "", err
	}
	_, err = s.timed(s.command(ctx, s.binary, "bundle", "-f", file, "--to", folder))
	return folder, err
}

// linkParcels gives send.sh the programs and images that a worker has got.
func (s *site) linkParcels(ctx context.Context, worker *lab.Host, bundle string) error {
	folder := filepath.Join(s.dir, "parcels")
	names, err := worker.Run(ctx, "ls /usr/local/bin; ls /opt/cni/bin; ctr -n k8s.io images list --quiet")
	if err := errors.Join(err, os.Mkdir(folder, 0o700)); err != nil {
		return err
	}
	for i, name := range strings.Fields(names) {
		path := filepath.Join(s.programsDir(), name)
		if image, ok := artifact.Mirror(bundle).Intact(ctx, containerd.Archive(name, runtime.GOARCH)); ok {
			path = image.Path
		}
		if info, err := os.Stat(path); err == nil {
			progressf("transfer: %s has %.1f MB", name, float64(info.Size())/1e6)
			if err := os.Symlink(path, filepath.Join(folder, fmt.Sprint(i))); err != nil {
				return err
			}
		}
	}
	return nil
}
