package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/internal/rdsreaders"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

const (
	maintenanceInterval = time.Second
	readersInterval     = 5 * time.Second
)

// every looks at once and then at each interval, until ctx ends. It logs an error when it first appears.
func (d *daemon) every(ctx context.Context, interval time.Duration, warning string, look func() error) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for failing := false; ; {
		err := look()
		if err != nil && !failing {
			d.logger.Warn(warning, "err", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// readMaintenance takes a file that cannot be read as no maintenance, so that it hides no fault.
func (d *daemon) readMaintenance() error {
	period, err := maintenance.Read(d.opts.MaintenanceFile)
	d.mesh.Monitor().SetMaintenance(period.Since, period.Until)
	return err
}

func (d *daemon) watchMaintenance(ctx context.Context) {
	const warning = `The maintenance file is ignored. Write it anew with "fabric_exporter maintenance"`
	d.every(ctx, maintenanceInterval, warning, d.readMaintenance)
}

// watchReaders keeps away from the RDS queues where the flags keep scrapes away from them.
func (d *daemon) watchReaders(ctx context.Context) {
	if !d.opts.RDSQueues || slices.Contains(d.opts.Disabled, "rds") {
		return
	}
	watcher := rdsreaders.New(rdsinfo.Host{Sysfs: d.opts.Ports.Sysfs})
	d.every(ctx, readersInterval, "Stalled RDS readers cannot be looked for", func() error {
		stalled, err := watcher.Look(time.Now())
		d.mesh.Monitor().SetStalledReaders(stalled)
		return err
	})
}
