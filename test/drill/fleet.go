package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const (
	hosts      = 4
	pairs      = hosts * (hosts - 1)
	configFile = "/etc/fabric_exporter.yml"
	// Each link has a set rate and delay. Without them the probes would measure how busy this machine is.
	linkRate  = 4_200_000 // bits a second
	linkDelay = 40 * time.Millisecond
)

// setup is what differs between the daemons' configurations.
type setup struct {
	controlApart bool // control runs on eth1, which has no RDMA
	// quick cuts the rules' waits, for an alert that would otherwise take 3 minutes or more.
	quick     bool
	bandwidth bool // write_bw runs for read_lat: no ping is judged during a heavy test, and here those take long
}

func (s setup) config() string {
	peers, gids := "a, b, c, d", ""
	if s.controlApart {
		peers = "198.51.100.1, 198.51.100.2, 198.51.100.3, 198.51.100.4"
		// These hosts name the IPv4 GID. A port that lost it would otherwise go on with its link-local one.
		gids = ", gid_index: 1, peer_gid_index: 1"
	}
	text := `peers: {static: [` + peers + `]}
limits: {bandwidth_duty: 0.5}
modules:
  ping: {test: ping, interval: 150ms, flows: 8` + gids + `}
  rds: {test: ping, transport: rds, interval: 1s, max_loss: 50%}
`
	if s.bandwidth {
		return text + "  write_bw: {test: write_bw, interval: 15s, size: 16KiB, iterations: 12, events: true, qp_timeout: 18}\n"
	}
	return text + "  read_lat: {test: read_lat, interval: 15s, iterations: 3, events: true, qp_timeout: 17" + gids + "}\n"
}

func (s setup) timings() dashboards.Timings {
	if !s.quick {
		return dashboards.Shipped()
	}
	t := monitor.Quick()
	// Emulated guests cannot answer two monitors more often.
	t.Scrape = 3 * time.Second
	// In the shipped proportion. A lost adapter must be named before its host's FabricNothingProbed has waited this long.
	t.Recent = 5 * (t.Window + t.Hold)
	return t
}

// profile is what a monitor scrapes.
type profile string

const (
	full profile = "full"
	lean profile = "lean"
)

// view is a Prometheus and its Alertmanager, which watch the fleet through one profile.
type view struct {
	*monitor.Monitor
	profile profile
}

// fleet is the lab with a daemon in each guest, and the monitors that watch them.
type fleet struct {
	lab      *lab.Lab
	profiles []profile
	views    []view
	log      io.Writer
	started  time.Time
	setup    setup

	mu      sync.Mutex
	daemons map[*lab.Guest]*lab.Process
}

func startFleet(ctx context.Context, s setup, profiles []profile, log io.Writer) (*fleet, error) {
	binary, err := product.Build(ctx, product.Options{})
	if err != nil {
		return nil, err
	}
	l, err := lab.Start(ctx, lab.Options{Hosts: hosts, Rails: 2, RDS: lab.RDSOverTCP, Log: log})
	if err != nil {
		return nil, err
	}
	f := &fleet{lab: l, log: log, setup: s, profiles: profiles, started: time.Now(), daemons: map[*lab.Guest]*lab.Process{}}
	if err := f.start(ctx, binary); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (f *fleet) startMonitors(ctx context.Context) error {
	var targets []monitor.Target
	for _, g := range f.lab.Guests() {
		targets = append(targets, monitor.Target{Address: strings.TrimPrefix(g.URL(), "http://")})
	}
	for _, p := range f.profiles {
		m, err := monitor.Start(ctx, monitor.Options{Targets: targets, Timings: f.setup.timings(), Lean: p == lean})
		if err != nil {
			return err
		}
		f.views = append(f.views, view{m, p})
	}
	return nil
}

// stopMonitors fails if a rule has ever failed to evaluate.
func (f *fleet) stopMonitors(ctx context.Context) (err error) {
	for _, v := range f.views {
		err = errors.Join(err, v.CheckRules(ctx), v.Close())
	}
	f.views = nil
	return err
}

func (f *fleet) start(ctx context.Context, binary string) (err error) {
	if err := f.startMonitors(ctx); err != nil {
		return err
	}
	if err := f.lab.Put(ctx, binary); err != nil {
		return err
	}
	err = f.lab.Each(ctx, func(ctx context.Context, g *lab.Guest) error {
		// Soft-RoCE has no rate until its interface has a speed. The rules take its packets as full, so that is set higher.
		if _, err := g.Run(ctx, "rdma link delete rxe1; ethtool -s eth0 speed 10 duplex full"); err != nil {
			return err
		}
		for _, shape := range []lab.Fault{lab.Delay(lab.AllTraffic, linkDelay), lab.RateCap(lab.RDMATraffic, linkRate)} {
			if _, err := g.Inject(ctx, 0, shape); err != nil {
				return err
			}
		}
		// A guest's first nftables rule takes seconds to load its modules, which must not count as time to name a fault.
		undo, err := g.Inject(ctx, 0, lab.LossIn(lab.RDMATraffic, 1))
		if err != nil {
			return err
		}
		return undo(ctx)
	})
	if err != nil {
		return err
	}
	return f.lab.Each(ctx, f.startDaemon)
}

func (f *fleet) startDaemon(ctx context.Context, g *lab.Guest) error {
	return f.startProgram(ctx, g, "fabric_exporter")
}

func (f *fleet) restartDaemon(ctx context.Context, g *lab.Guest) error {
	if err := f.daemon(g).Stop(ctx); err != nil {
		return err
	}
	return f.startDaemon(ctx, g)
}

func (f *fleet) startProgram(ctx context.Context, g *lab.Guest, program string) error {
	if err := g.WriteFile(ctx, configFile, []byte(f.setup.config()), 0o644); err != nil {
		return err
	}
	// Emulated guests have memory to spare, and no time.
	p, err := g.Start(ctx, "GOGC=800 exec "+program+" --no-collector.pause --config.file "+configFile)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.daemons[g] = p
	return nil
}

func (f *fleet) daemon(g *lab.Guest) *lab.Process {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.daemons[g]
}

// describe logs what a person needs to see why something failed.
func (f *fleet) describe(ctx context.Context, v view) {
	for _, expr := range []string{"up", "ALERTS", "fabric:suspect_port:cause", "fabric:pair:fault", "fabric:pair:untested",
		`{__name__=~"fabric_alarm_.*"}`, "fabric_probe_trouble == 1", "fabric:port:load", "fabric:port_rtt:median", "fabric:port_bandwidth:median"} {
		result, err := v.Query(ctx, expr)
		if err != nil {
			fmt.Fprintln(f.log, err)
		} else if len(result) > 0 {
			fmt.Fprintln(f.log, result)
		}
	}
	for _, g := range f.lab.Guests() {
		lines := strings.Split(f.daemon(g).Output(), "\n")
		fmt.Fprintf(f.log, "The end of the log of %s:\n%s\n", g.Name(), strings.Join(lines[max(0, len(lines)-8):], "\n"))
	}
}

func (f *fleet) close() error {
	var err error
	for _, v := range f.views {
		err = errors.Join(err, v.Close())
	}
	return errors.Join(err, f.lab.Close())
}
