package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// Three hosts are the fewest among which one bad port can be told from its peers.
const hosts = 3

const (
	configFile = "/etc/fabric_exporter/config.yml"
	config     = lab.RoutedConfig + `paths: {trace: true, interval: 100ms}
peers:
  static: [a, b, c]
modules:
  ping:     {test: ping, interval: 200ms}
  read_lat: {test: read_lat, interval: 10s, device: rxe0}
  rds:      {test: ping, transport: rds, interval: 1s}
`
	// pairs is one for each of the three modules, from each host to each other, and the pings of a and b across the routers.
	pairs = 3*hosts*(hosts-1) + 2
	// routedLegs is the 16 flows of those two pairs, out and back.
	routedLegs = 2 * 16 * 2
)

// patience bounds each step. Only one that fails uses it up.
const patience = 2 * time.Minute

type demo struct {
	out     io.Writer
	lab     *lab.Lab
	routers *lab.Routers
	fleet   *fleet
	monitor *monitor.Monitor
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) start(ctx context.Context) error {
	d.say("Building fabric_exporter.")
	program, err := product.Build(ctx, product.Options{})
	if err != nil {
		return err
	}
	d.lab, err = lab.Start(ctx, lab.Options{Hosts: hosts, Rails: 2, Log: d.out})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.routers, err = d.lab.Route(ctx)
	if err != nil {
		return err
	}
	if err := d.lab.Put(ctx, program); err != nil {
		return err
	}
	d.say("Starting a daemon on each guest, with this %s:\n\n%s", configFile, indent(config))
	if err := d.lab.Each(ctx, startDaemon); err != nil {
		return err
	}
	d.fleet, err = startFleet(program, d.lab.Guests())
	if err != nil {
		return err
	}
	targets := []monitor.Target{{Address: d.fleet.address, Job: "fabric_fleet"}}
	for _, g := range d.lab.Guests() {
		targets = append(targets, monitor.Target{Address: strings.TrimPrefix(g.URL(), "http://"), Labels: map[string]string{"instance": g.Name()}})
	}
	d.say("\nStarting Prometheus and Alertmanager with the shipped rules, their waits cut to seconds.")
	d.monitor, err = monitor.Start(ctx, monitor.Options{Targets: targets})
	return err
}

func startDaemon(ctx context.Context, g *lab.Guest) error {
	if err := g.WriteFile(ctx, configFile, []byte(config), 0o644); err != nil {
		return err
	}
	daemon, err := g.Start(ctx, "exec fabric_exporter --config.file "+configFile)
	if err != nil {
		return err
	}
	for !strings.Contains(daemon.Output(), "Listening on") {
		if daemon.Exited() || ctx.Err() != nil {
			return fmt.Errorf("the daemon on %s has not started:\n%s", g.Name(), daemon.Output())
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

func (d *demo) close() (err error) {
	if d.monitor != nil {
		err = d.monitor.Close()
	}
	if d.fleet != nil {
		err = errors.Join(err, d.fleet.close())
	}
	if d.lab != nil {
		if err = errors.Join(err, d.lab.Close()); err == nil {
			d.say("The lab is gone.")
		}
	}
	return err
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}
