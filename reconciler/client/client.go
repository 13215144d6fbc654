// Package client is what reckon's commands call. Each method gives the same
// result whether a daemon runs the cluster, in which case it is asked over NATS,
// or none does, in which case the work is done in the caller's process.
//
// Each call opens its own connection and closes it before it returns, so nothing
// holds the state folder while a person answers a question between two calls. A
// request is in the log before any host is touched, so ending ctx stops the waiting
// and not the request. Callbacks run in order on the caller's goroutine; only
// [Client.Proxy] calls Notef from others.
package client

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/daemon"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/statedir"
)

// Client reaches the clusters of one state folder, or of one outside NATS. A
// method that is given no file is about Settings.Cluster, or else the only cluster.
// Errors that the caller's input caused are a [daemon.InputError].
type Client struct {
	Settings config.Settings
	Logger   zerolog.Logger
	// Message is the operator's reason, which is logged with each request and revision.
	Message string
	// Notef receives warnings and hints for the operator.
	Notef func(format string, values ...any)
}

// ErrNoCluster means that there is no such cluster, or none at all.
var ErrNoCluster = errors.New("there is no cluster")

func invalidf(format string, values ...any) error {
	return daemon.InputError{Err: fmt.Errorf(format, values...)}
}

// CheckFile refuses a file that described a cluster of another name when it was last seen.
func (c *Client) CheckFile(file *config.File, path string) error {
	known, err := statedir.ReadSources(c.Settings.StateDir)
	if was, name := known[file.Path].Cluster, file.Cluster.Name; was != "" && was != name {
		return invalidf("%s: the cluster's name cannot change from %q to %q; put the name back, or describe a second cluster in a second file", path, was, name)
	}
	return err
}

func (c *Client) usesOutsideNATS() bool { return c.Settings.NATS.URL != "" }

func (c *Client) storeOptions(role store.Role) store.Options {
	return statedir.StoreOptions(c.Settings, role, c.Logger)
}

// location tells a person where the logs are.
func (c *Client) location() string {
	if c.usesOutsideNATS() {
		return "NATS at " + c.Settings.NATS.URL
	}
	return c.Settings.StateDir
}

// otherLocation tells a person how to name another.
func (c *Client) otherLocation() string {
	if c.usesOutsideNATS() {
		return "name another with --nats-url"
	}
	return "name another folder with --state-dir"
}

// noCluster is about the cluster of that name, or about any if the name is empty.
func (c *Client) noCluster(name, fix string) error {
	return fmt.Errorf("%w%s in %s; %s", ErrNoCluster, humanize.Prefixed(" ", name), c.location(), fix)
}

func (c *Client) noClusterYet(name string) error {
	return c.noCluster(name, "build one with reckon apply -f FILE, or "+c.otherLocation())
}

// agreeOnKey must come before anything is sealed in an outside NATS.
func (c *Client) agreeOnKey(ctx context.Context, s *store.Store) error {
	if !s.Shared() {
		return nil
	}
	made, err := s.AgreeOnKey(ctx)
	if made {
		c.Notef("Made the key file %s. Every daemon that shares this NATS needs a copy.", c.Settings.KeyFile)
	}
	return err
}

// openInput opens a file that the operator has named.
func openInput(path string) (*os.File, error) {
	err := refuseFolder(path)
	var file *os.File
	if err == nil {
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, daemon.InputError{Err: humanize.PathError("read", path, err)}
	}
	return file, nil
}

func refuseFolder(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return humanize.ErrFolder
	}
	return nil
}
