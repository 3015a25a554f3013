package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/internal/web/fleetpage"
)

// Most of the fleet command's memory is paths, which hold no pointers, so collecting often costs little.
const fleetGCPercent, fleetMemoryLimit = 15, 1 << 62

// FleetOptions are the flags of the fleet command.
type FleetOptions struct {
	fleet.Options
	DroppedLogLines func() uint64
	ConfigFile      string
	Peers           []string
	fleet.Credentials
	Web *toolkit.FlagConfig
}

type fleetProcess struct {
	*fleet.Fleet
	opts    FleetOptions
	reloads reloadMetrics

	reloading sync.Mutex
	config    *config.Config
}

func newFleetProcess(opts FleetOptions) (*fleetProcess, error) {
	cfg, err := config.Load(opts.ConfigFile)
	if err == nil {
		err = cfg.AddPeers(opts.Peers...)
	}
	if err != nil {
		return nil, err
	}
	if err := toolkit.Validate(*opts.Web.WebConfigFile); err != nil {
		return nil, fmt.Errorf("%s: %w", *opts.Web.WebConfigFile, err)
	}
	p := &fleetProcess{opts: opts, reloads: newReloadMetrics()}
	p.Fleet, err = fleet.New(opts.Options)
	if err != nil {
		return nil, err
	}
	if err := p.apply(cfg); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *fleetProcess) apply(cfg *config.Config) error {
	if peers := cfg.Peers; len(peers.Static)+len(peers.Files)+len(peers.DNS)+len(peers.HTTP) == 0 {
		return errors.New("no host is listed: give --config.file with the daemons' peers, or --peer")
	}
	own, err := p.opts.Over(cfg)
	if err != nil {
		return err
	}
	if err := p.Apply(own); err != nil {
		return err
	}
	p.config = cfg
	p.reloads.succeed()
	return nil
}

func (p *fleetProcess) reload() error {
	p.reloading.Lock()
	defer p.reloading.Unlock()
	return reload(p.Logger, p.reloads, func() (*config.Config, error) {
		cfg, err := p.config.Reload()
		if err == nil {
			err = p.apply(cfg)
		}
		return cfg, err
	})
}

// CheckFleet reads and checks the files that RunFleet would, and asks no daemon.
func CheckFleet(opts FleetOptions) error {
	p, err := newFleetProcess(opts)
	if err == nil {
		p.Close()
	}
	return err
}

// RunFleet gathers and serves until ctx ends. SIGHUP reloads the configuration.
func RunFleet(ctx context.Context, opts FleetOptions) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	p, err := newFleetProcess(opts)
	if err != nil {
		return err
	}
	opts.Logger.Info("Starting fabric_exporter fleet", "version", version.Info())
	stayLean(fleetGCPercent, fleetMemoryLimit)
	registry := processMetrics(opts.DroppedLogLines, p.reloads)
	registry.MustRegister(fleet.Collector(p.View))
	handler := web.NewFleetHandler(web.FleetOptions{Logger: opts.Logger, View: p.View, Metrics: registry, Reload: p.reload, Home: fleetpage.New(p.View)})

	// Nothing that the workers hold needs an orderly end, so they are not waited for.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go p.Run(ctx)
	go reloadOn(ctx, hangups, p.reload)
	defer notify(opts.Logger, stopping)
	return serve(ctx, opts.Web, opts.Logger, handler, func(net.Addr) { notify(opts.Logger, ready) })
}
