// Package statedir holds what the daemon and commands both do in the state
// folder: open its store, record which file describes which cluster, and keep
// the snapshots of restores and adoptions.
//
// With an outside NATS, several processes use one state folder at once. So every
// change here is made under a lock on a folder, and files are replaced atomically.
package statedir

import (
	"errors"
	"io/fs"
	"os"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
)

// StoreOptions returns the options that open the store which the settings name.
func StoreOptions(settings config.Settings, role store.Role, logger zerolog.Logger) store.Options {
	options := store.Options{Dir: settings.StateDir, KeyFile: settings.KeyFile, Role: role, Logger: logger}
	if settings.NATS.URL != "" {
		options.Outside = new(store.Outside(settings.NATS))
	}
	return options
}

// IsMissing is false of a path that cannot be checked.
func IsMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}
