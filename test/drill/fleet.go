package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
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
	// quick cuts the rules' waits, for an alert that would otherwise take many minutes.
	quick     bool
	bandwidth bool // write_bw runs for read_lat: no ping is judged during a heavy test, and here those take long
}

func (s setup) config() string {
	peers := "a, b, c, d"
	if s.controlApart {
		peers = "198.51.100.1, 198.51.100.2, 198.51.100.3, 198.51.100.4"
	}
	text := `peers: {static: [` + peers + `]}
limits: {bandwidth_duty: 0.5}
modules:
  ping: {test: ping, interval: 150ms, flows: 8}
  rds: {test: ping, transport: rds, interval: 1s, max_loss: 50%}
`
	if s.bandwidth {
		return text + "  write_bw: {test: write_bw, interval: 15s, size: 16KiB, iterations: 12, events: true, qp_timeout: 18}\n"
	}
	return text + "  read_lat: {test: read_lat, interval: 15s, iterations: 3, events: true, qp_timeout: 17}\n"
}

// fleet is the lab with a daemon in each guest, and the monitor that watches them.
type fleet struct {
	lab     *lab.Lab
	monitor *monitor.Monitor
	log     io.Writer
	started time.Time
	setup   setup
	lean    bool // the profile that is scraped

	mu      sync.Mutex
	daemons map[*lab.Guest]*lab.Process
}

func startFleet(ctx context.Context, s setup, lean bool, log io.Writer) (*fleet, error) {
	binary, err := product.Build(ctx, product.Options{})
	if err != nil {
		return nil, err
	}
	l, err := lab.Start(ctx, lab.Options{Hosts: hosts, Rails: 2, RDS: lab.RDSOverTCP, Log: log})
	if err != nil {
		return nil, err
	}
	f := &fleet{lab: l, log: log, setup: s, lean: lean, started: time.Now(), daemons: map[*lab.Guest]*lab.Process{}}
	if err := f.start(ctx, binary); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return f, nil
}

func (s setup) timings() dashboards.Timings {
	if s.quick {
		return monitor.Quick()
	}
	return dashboards.Shipped()
}

// watch starts a monitor with the setup's timings, in place of any other.
func (f *fleet) watch(ctx context.Context) (err error) {
	if f.monitor != nil {
		if err := errors.Join(f.monitor.CheckRules(ctx), f.monitor.Close()); err != nil {
			return err
		}
	}
	var targets []monitor.Target
	for _, g := range f.lab.Guests() {
		targets = append(targets, monitor.Target{Address: strings.TrimPrefix(g.URL(), "http://")})
	}
	f.monitor, err = monitor.Start(ctx, monitor.Options{Targets: targets, Timings: f.setup.timings(), Lean: f.lean})
	return err
}

func (f *fleet) start(ctx context.Context, binary string) (err error) {
	if err := f.watch(ctx); err != nil {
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
		return errors.Join(undo(ctx), g.WriteFile(ctx, configFile, []byte(f.setup.config()), 0o644))
	})
	if err != nil {
		return err
	}
	return f.lab.Each(ctx, f.startDaemon)
}

func (f *fleet) startDaemon(ctx context.Context, g *lab.Guest) error {
	// Emulated guests have memory to spare, and no time.
	p, err := g.Start(ctx, "GOGC=800 exec fabric_exporter --no-collector.pause --config.file "+configFile)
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

// prepare gives the daemons a setup, and returns when all is well under it.
func (f *fleet) prepare(ctx context.Context, s setup) error {
	if s.quick != f.setup.quick {
		f.setup.quick = s.quick
		if err := f.watch(ctx); err != nil {
			return err
		}
	}
	if s != f.setup {
		// A daemon that is still starting would die of the signal.
		if err := f.await(ctx, condition{"every daemon is scraped", fmt.Sprint("sum(up) == ", hosts)}); err != nil {
			return err
		}
		before, err := f.monitor.Await(ctx, "max(last_over_time(fabric_exporter_config_last_reload_success_timestamp_seconds[1m]))")
		if err != nil {
			return err
		}
		f.setup = s
		err = f.lab.Each(ctx, func(ctx context.Context, g *lab.Guest) error {
			if err := g.WriteFile(ctx, configFile, []byte(s.config()), 0o644); err != nil {
				return err
			}
			return f.daemon(g).Signal(ctx, syscall.SIGHUP)
		})
		if err != nil {
			return err
		}
		err = f.await(ctx, condition{"every daemon has reloaded",
			fmt.Sprintf("count(fabric_exporter_config_last_reload_success_timestamp_seconds > %s) == %d", before[0].Value, hosts)})
		if err != nil {
			return err
		}
	}
	return f.awaitCalm(ctx)
}

// condition holds while its expression has a result.
type condition struct{ meaning, expr string }

func (f *fleet) awaitCalm(ctx context.Context) error {
	count := func(series string, n int) string { return fmt.Sprintf("count(%s) == %d", series, n) }
	calm := []condition{
		{"no pair is faulty", "absent(fabric:pair:fault)"},
		{"nothing is suspected", "absent(fabric:suspect_port:score > 0.5 or fabric:suspect_host:score)"},
		{"no alert waits or fires", `absent(ALERTS{component="fabric", alertname!~"FabricFleet.*"} or ALERTS{alertstate="firing"})`},
		{"each host is known", count("fabric:internal:probed_peers", hosts)},
		{"no daemon has an alarm", `absent(fabric_alarm_port_fault or fabric_alarm_peer_port_fault or fabric_alarm_peer_unreachable)`},
	}
	if f.setup.quick {
		calm = append(calm, condition{"each port has a baseline of latency", count(`fabric:port_rtt:slowdown{module="ping"}`, hosts)})
	}
	if f.setup.bandwidth {
		calm = append(calm, condition{"each pair has a bandwidth", count("fabric_probe_bandwidth_bytes_per_second", pairs)},
			condition{"each port has a baseline of bandwidth", count("fabric:port_bandwidth:slowdown", 2*hosts)})
	}
	return f.await(ctx, append(calm, condition{"every pair passes", fmt.Sprintf("sum(fabric_host_judged_pairs) == %d unless on () fabric_probe_trouble == 1", 3*pairs)})...)
}

// await returns when all the conditions hold together.
func (f *fleet) await(ctx context.Context, conditions ...condition) error {
	for deadline := time.Now().Add(patience); ; {
		var unmet []string
		for _, c := range conditions {
			result, err := f.monitor.Query(ctx, c.expr)
			if err != nil {
				return err
			}
			if len(result) == 0 {
				unmet = append(unmet, c.meaning)
			}
		}
		if len(unmet) == 0 {
			return nil
		}
		if time.Now().After(deadline) {
			f.describe(ctx)
			return fmt.Errorf("after %s it is still not so that %s", patience, strings.Join(unmet, ", or that "))
		}
		time.Sleep(poll)
	}
}

// describe logs what a person needs to see why something failed.
func (f *fleet) describe(ctx context.Context) {
	for _, expr := range []string{"up", "ALERTS", "fabric:suspect_port:cause", "fabric:pair:fault", "fabric:pair:untested",
		`{__name__=~"fabric_alarm_.*"}`, "fabric_probe_trouble == 1", "fabric:port:load", "fabric:port_rtt:median", "fabric:port_bandwidth:median"} {
		result, err := f.monitor.Query(ctx, expr)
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
	if f.monitor != nil {
		err = f.monitor.Close()
	}
	return errors.Join(err, f.lab.Close())
}
