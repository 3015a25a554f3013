// Package daemon is `fabric_exporter serve`: it joins the agent, the schedule, the collectors and
// the routes, and sees them through start, reloads and the end. It does the same for `fabric_exporter fleet`.
package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/fabric-exporter/fabric_exporter/collector/ports"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/internal/web/status"
	"github.com/fabric-exporter/fabric_exporter/probe"
)

// stopTimeout is how long the end waits for sessions to close. The kernel frees what is left.
const stopTimeout = 1500 * time.Millisecond

// Options are the daemon's flags.
type Options struct {
	Logger *slog.Logger
	// DroppedLogLines counts those that the log has not taken.
	DroppedLogLines func() uint64
	ConfigFile      string
	Peers           []string // beside those of the file; each may be a range
	HostName        string
	Responder       bool
	Web             *toolkit.FlagConfig
	// Disabled names those of [Collectors] that are turned off.
	Disabled      []string
	Ports         ports.Options
	RDSQueues     bool
	PhysicalLayer bool
	// MaintenanceFile and InventoryFile are only ever read.
	MaintenanceFile, InventoryFile string
}

type daemon struct {
	opts   Options
	logger *slog.Logger
	webTLS bool // fixed at the start, as it is in the server
	agent  *probe.Agent
	mesh   *mesh.Mesh

	reloading sync.Mutex
	config    atomic.Pointer[config.Config]
	reloads   reloadMetrics
}

// Run serves until ctx ends, and returns within 2 s of that. SIGHUP reloads the configuration.
func Run(ctx context.Context, opts Options) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // for good: one that came during the end would kill the process

	cfg, webTLS, err := load(opts)
	if err != nil {
		return err
	}
	opts.Logger.Info("Starting fabric_exporter", "version", version.Info(), "host", opts.HostName)
	stayLean(gcPercent, memoryLimit)
	d := newDaemon(opts, webTLS)
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer func() {
		notify(d.logger, stopping)
		cancel()
		d.stop(&workers)
	}()
	if err := d.apply(cfg); err != nil {
		return err
	}
	_ = d.readMaintenance() // before the first scrape; watchMaintenance logs the error
	handler := d.handler()

	listening, failed := make(chan struct{}), make(chan error, 1)
	announce := sync.OnceFunc(func() { close(listening) })
	workers.Go(func() {
		failed <- serve(ctx, opts.Web, d.logger, handler, func(address net.Addr) {
			d.listensOn(address)
			announce()
		})
	})
	select {
	case <-listening:
	case err := <-failed:
		return err
	}
	notify(d.logger, ready)
	workers.Go(func() { d.mesh.Run(ctx) })
	workers.Go(func() { d.watchMaintenance(ctx) })
	workers.Go(func() { d.watchReaders(ctx) })
	workers.Go(func() { d.watchWiring(ctx) })
	workers.Go(func() { d.watchPhysicalLayer(ctx) })
	workers.Go(func() { d.feedWatchdog(ctx) })
	workers.Go(func() { reloadOn(ctx, hangups, d.reload) })
	select {
	case <-ctx.Done():
		d.logger.Info("Stopping")
		return nil
	case err := <-failed:
		return err
	}
}

func newDaemon(opts Options, webTLS bool) *daemon {
	d := &daemon{logger: opts.Logger, webTLS: webTLS, reloads: newReloadMetrics()}
	inventory := host.New(opts.Ports.Sysfs, opts.Ports.Timeout)
	opts.Ports.Inventory, opts.Ports.Rail = inventory, inventory.Rail
	d.opts = opts
	inMaintenance := func() bool { return d.mesh.Monitor().InMaintenance(time.Now()) }
	d.agent = probe.New(probe.Options{Name: opts.HostName, Logger: d.logger, Inventory: inventory, InMaintenance: inMaintenance})
	d.mesh = mesh.New(d.agent, mesh.Options{Name: opts.HostName, Listen: listenAddresses(opts.Web), Logger: d.logger, Inventory: inventory})
	return d
}

func (d *daemon) handler() http.Handler {
	routes := web.Options{
		Logger: d.logger, Prober: d.agent, Config: d.config.Load, Reload: d.reload, Peers: d.peers, Stalled: d.mesh.Stalled,
		Collectors: d.collectors(), Process: processMetrics(d.opts.DroppedLogLines, d.reloads), Home: status.New(d.mesh.Snapshot),
		Report: func() fabric.Report { return d.mesh.Monitor().Report(time.Now()) },
		Flows:  func(q paths.Query) paths.Report { return d.mesh.Paths().Report(d.mesh.Monitor(), q, time.Now()) },
		// The watcher logs a device that is slow to read, whose counters then go missing from the report.
		ReadCounters: func(ctx context.Context) { _ = d.readPhysicalLayer(ctx) },
	}
	if d.opts.Responder {
		routes.Responder = d.agent.Handler()
	}
	return web.NewHandler(routes)
}

// stop lets the workers, whose context has ended, free their peers. Then it closes what they used.
func (d *daemon) stop(workers *sync.WaitGroup) {
	done := make(chan struct{})
	go func() {
		workers.Wait()
		d.mesh.Close()
		d.agent.Close()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(stopTimeout):
		d.logger.Warn("Stopping without waiting for work that is stuck")
	}
}
