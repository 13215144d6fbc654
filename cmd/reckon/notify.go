package main

import (
	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
)

// supervisor tells systemd how the daemon is doing. Under anything else it does nothing.
type supervisor struct{ logger zerolog.Logger }

func (s supervisor) ready()    { s.notify(daemon.SdNotifyReady) }
func (s supervisor) stopping() { s.notify(daemon.SdNotifyStopping) }

func (s supervisor) reloading() {
	s.notify(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

func (s supervisor) notify(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		s.logger.Warn().Err(err).Msg("systemd cannot be notified")
	}
}
