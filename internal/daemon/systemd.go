package daemon

import (
	"context"
	"log/slog"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

const (
	ready    = systemd.SdNotifyReady
	stopping = systemd.SdNotifyStopping
)

// reloading carries the time, which a unit of Type=notify-reload requires.
func reloading() string { return systemd.SdNotifyReloading + "\n" + systemd.SdNotifyMonotonicUsec() }

// notify tells systemd, where it started this process and asked to be told.
func notify(logger *slog.Logger, state string) {
	if _, err := systemd.SdNotify(false, state); err != nil {
		logger.Warn("Cannot notify systemd", "state", state, "err", err)
	}
}

// feedWatchdog vouches for the process as long as the schedule moves and the agent's locks can be taken. A stuck driver
// does not starve it, because a restart would not cure that.
func (d *daemon) feedWatchdog(ctx context.Context) {
	interval, err := systemd.SdWatchdogEnabled(false)
	if err != nil {
		d.logger.Warn("Cannot read systemd's watchdog settings", "err", err)
	}
	if interval <= 0 {
		return
	}
	ticker := time.NewTicker(interval / 3)
	defer ticker.Stop()
	for {
		d.agent.Stats()
		if d.mesh.Stalled() == nil {
			notify(d.logger, systemd.SdNotifyWatchdog)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
