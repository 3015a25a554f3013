package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/cables"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/internal/rdsreaders"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

const (
	maintenanceInterval = time.Second
	readersInterval     = 5 * time.Second
	wiringInterval      = 5 * time.Second
	physicalInterval    = 10 * time.Second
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
	const warning = `The maintenance file is ignored. Write it again with "fabric_exporter maintenance"`
	d.every(ctx, maintenanceInterval, warning, d.readMaintenance)
}

// watchReaders keeps away from the RDS queues where the flags keep scrapes away from them.
func (d *daemon) watchReaders(ctx context.Context) {
	if !d.opts.RDSQueues || slices.Contains(d.opts.Disabled, "rds") {
		return
	}
	watcher := rdsreaders.New(rdsinfo.Host{Sysfs: d.opts.Ports.Sysfs})
	d.every(ctx, readersInterval, "Cannot check for stalled RDS readers", func() error {
		stalled, err := watcher.Look(time.Now())
		d.mesh.Monitor().SetStalledReaders(stalled)
		return err
	})
}

func (d *daemon) watchWiring(ctx context.Context) {
	wirer := cables.Wirer{Host: d.opts.Ports.Inventory, HostName: d.opts.HostName, InventoryFile: d.opts.InventoryFile}
	d.every(ctx, wiringInterval, `Alerts may not name their cables. Run "fabric_exporter doctor"`, func() error {
		cfg := d.config.Load()
		wired := wirer.Look(ctx, cfg.Cables, d.opts.Ports.Selected(), cfg.Policy.ExcludeDevices, time.Now())
		d.mesh.Monitor().SetWiring(wired.Wiring, wired.Sources)
		return wired.Err()
	})
}

func (d *daemon) readPhysicalLayer(ctx context.Context) error {
	if !d.opts.PhysicalLayer || slices.Contains(d.opts.Disabled, "ports") {
		return nil
	}
	meter := cables.Meter{Host: d.opts.Ports.Inventory, Ethernet: cables.ReadEthernet}
	return meter.Read(ctx, d.mesh.Monitor(), d.opts.Ports.Selected(), d.config.Load().Policy.ExcludeDevices)
}

// watchPhysicalLayer reads in the background, so that no scrape waits for it.
func (d *daemon) watchPhysicalLayer(ctx context.Context) {
	d.every(ctx, physicalInterval, "The physical layer of a device is slow to read", func() error { return d.readPhysicalLayer(ctx) })
}
