// Package doctor is `fabric_exporter doctor`: it tells what a host can do and what to fix. It changes
// nothing and loads no kernel module. On the fabric it sends only a few pings, to the peer that it is given.
package doctor

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/bundle"
	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// waitLimit bounds each wait for a device, a source of peers or a peer.
const waitLimit = 10 * time.Second

// Options say what to examine. They mean what the daemon's flags do.
type Options struct {
	ConfigFile string // default: the packaged one, if it can be read
	Peers      []string
	HostName   string
	Listen     []netip.AddrPort
	TLS        bool
	Sysfs      string
	// InventoryFile is only ever read.
	InventoryFile string
	Logger        *slog.Logger
	// Peer, if set, is examined together with this host.
	Peer spec.Opt[spec.Target]
	// Bundle, if set, is the file that a replayable description of this host is written to.
	Bundle string
}

// agent is the part of a [probe.Agent] that is asked, so that every choice is the one that a probe makes.
type agent interface {
	Ports(context.Context) ([]spec.Port, error)
	Route(context.Context, spec.Spec, spec.Host) (spec.Route, []string, error)
	Run(context.Context, probe.Request) spec.Result
	Describe(context.Context, spec.Target) (spec.Host, error)
	Admits(ctx context.Context, target spec.Target, name string) bool
	SetPeers(peers []spec.Target, self string)
}

// exam is one run. Each check adds findings, and leaves what later ones need.
type exam struct {
	Options
	system  system
	host    *host.Inventory
	config  *config.Config
	agent   agent
	listing mesh.Listing

	devices  []device    // the kernel's, without the excluded ones
	ports    []spec.Port // those that verbs can use
	findings []Finding

	peers []spec.Host // a few of the listed ones
	// daemon is the report of the daemon on this host, if it runs.
	daemon fabric.Report
	// visit is what came of asking and pinging Peer.
	visit visit
}

// Examine runs every check.
func Examine(ctx context.Context, o Options) (Report, error) {
	e := &exam{Options: o, system: thisSystem(o.Sysfs), host: host.New(o.Sysfs, waitLimit)}
	options := probe.Options{Name: o.HostName, Logger: o.Logger, Inventory: e.host}
	e.loadConfig(cli.PackagedConfig)
	prober, err := cli.NewAgent(e.config, o.TLS, options)
	if err != nil {
		e.add(Fix, "config", "", "%v.", err).Fix = "Correct http_client. The checks below use the defaults."
		e.config = config.Default()
		if prober, err = cli.NewAgent(e.config, o.TLS, options); err != nil {
			return Report{}, err
		}
	}
	defer prober.Close()
	e.agent = prober
	report := e.run(ctx)
	if o.Bundle != "" && ctx.Err() == nil {
		return report, bundle.Collect(ctx, e.host, o.HostName, e.ports, e.config.Policy.ExcludeDevices).WriteFile(o.Bundle)
	}
	return report, ctx.Err()
}

func (e *exam) run(ctx context.Context) Report {
	e.checkPeerList(ctx)
	e.checkDevices(ctx)
	e.gatherEvidence(ctx)
	e.checkPorts(ctx)
	e.checkFitness(ctx)
	e.checkCables(ctx)
	e.checkGPUs()
	e.checkPFC()
	e.checkMemlock()
	e.checkNamespace()
	e.checkLibfabric()
	e.checkRDS()
	if e.Peer.Set {
		e.checkPeer(ctx, e.Peer.Value)
	}
	return Report{Host: e.HostName, Version: version.Version, Findings: e.findings}
}

// add returns the finding, for its Fix to be set before the next is added.
func (e *exam) add(level Level, check, subject, format string, args ...any) *Finding {
	e.findings = append(e.findings, Finding{Level: level, Check: check, Subject: subject, Text: printable.Lines(fmt.Sprintf(format, args...))})
	return &e.findings[len(e.findings)-1]
}

// fixIf is the level of something that is amiss: it counts only where this host uses it.
func fixIf(used bool) Level {
	if used {
		return Fix
	}
	return Note
}

// modules returns those that fit, in order of name.
func (e *exam) modules(fits func(spec.Spec) bool) (found []config.Module) {
	for _, name := range slices.Sorted(maps.Keys(e.config.Modules)) {
		if module := e.config.Modules[name]; fits(module.Spec) {
			found = append(found, module)
		}
	}
	return found
}

// uses reports whether a module fits.
func (e *exam) uses(fits func(spec.Spec) bool) bool { return len(e.modules(fits)) > 0 }

func overVerbs(s spec.Spec) bool { return s.Transport.IsVerbs() }
func overRDS(s spec.Spec) bool   { return s.Transport == spec.RDSSocket }

// within gives up on work that is stuck in a driver, and leaves it behind.
func within[T any](ctx context.Context, work func() T) (result T, finished bool) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	done := make(chan T, 1)
	go func() { done <- work() }()
	select {
	case result = <-done:
		return result, true
	case <-ctx.Done():
		return result, false
	}
}
