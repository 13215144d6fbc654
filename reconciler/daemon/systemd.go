package daemon

import (
	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"
)

// notifier tells systemd the daemon's state. Without systemd it does nothing.
type notifier struct{ logger zerolog.Logger }

func (n notifier) ready()    { n.notify(systemd.SdNotifyReady) }
func (n notifier) stopping() { n.notify(systemd.SdNotifyStopping) }

func (n notifier) reloading() {
	n.notify(systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec())
}

func (n notifier) notify(state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		n.logger.Warn().Err(err).Msg("systemd cannot be notified")
	}
}
