package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/support"
)

// SupportOptions configure [Client.SupportBundle].
type SupportOptions struct {
	// Path is empty for a name in the current folder. A file that exists is refused.
	Path  string
	Nodes admit.Selector
	Since time.Time
	// Timeout bounds the time for all hosts together.
	Timeout time.Duration
	// Build describes this program.
	Build string
}

// SupportResult is what `reckon support-bundle -o json` prints.
type SupportResult struct {
	Path  string `json:"path"`
	Bytes int64  `json:"bytes"`
	Hosts int    `json:"hosts"`
	// Incomplete names the hosts of which something is missing.
	Incomplete []string `json:"incomplete,omitempty"`
	// Unreadable names the secrets that could not be read. With any, the bundle has no free text.
	Unreadable []string `json:"unreadableSecrets,omitempty"`
}

// reportTimeout is how long a daemon has for its status, before the log's is taken.
const reportTimeout = 10 * time.Second

// SupportBundle writes an archive for a bug report. It has closed the state folder before it logs in to any host.
func (c *Client) SupportBundle(ctx context.Context, options SupportOptions) (result SupportResult, failure error) {
	bundle, err := c.beginBundle(ctx, options.Since)
	if err != nil {
		return result, err
	}
	hosts := bundle.State.Hosts
	if len(options.Nodes.Patterns)+len(options.Nodes.Labels) > 0 {
		if hosts, err = options.Nodes.Select(bundle.State); err != nil {
			return result, err
		}
	}
	path := cmp.Or(options.Path, fmt.Sprintf("reckon-support-%s-%s.tar.gz", bundle.State.Cluster, time.Now().UTC().Format("20060102-150405")))
	if err := refuseFolder(path); err != nil {
		return result, humanize.PathError("write", path, err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return result, humanize.PathError("write", path, err)
	}
	defer func() {
		if failure != nil {
			_, _ = file.Close(), os.Remove(path) // The failure is what matters.
		}
	}()

	result = SupportResult{Path: path, Hosts: len(hosts), Unreadable: bundle.Unreadable(), Incomplete: bundle.AddHosts(ctx, hosts, options.Timeout)}
	if ctx.Err() != nil {
		return result, ctx.Err()
	}
	if err = bundle.Write(file, options.Build); err == nil {
		result.Bytes, err = file.Seek(0, io.SeekCurrent)
	}
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return result, humanize.PathError("write", path, err)
	}
	return result, nil
}

func (c *Client) beginBundle(ctx context.Context, since time.Time) (*support.Bundle, error) {
	s, err := c.open(ctx, "", useLog)
	if err != nil {
		return nil, err
	}
	defer s.close()
	log, err := s.log(ctx)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	report, err := s.controller.Report(limited, s.cluster)
	if err != nil || report.Sequence == 0 {
		if report, err = reconciler.Describe(ctx, s.cluster, log); err != nil {
			return nil, err
		}
	}
	return support.Begin(ctx, log, report, c.Settings, since)
}
