package hostset

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/graph"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Pattern is which hosts test with which at one time.
type Pattern string

// The patterns.
const (
	Pairs     Pattern = "pairs"     // every pair, in rounds of disjoint pairs
	Bisection Pattern = "bisection" // the first half of the list with the second, all at once
	Incast    Pattern = "incast"    // several hosts into one
)

// Patterns lists them in the order in which they run.
func Patterns() []Pattern { return []Pattern{Pairs, Bisection, Incast} }

// AcceptOptions are those of accept.
type AcceptOptions struct {
	Options
	Patterns []Pattern
	// Duration is that of each bandwidth test.
	Duration time.Duration
	// MinBandwidth is what a pair must carry, and MinLoaded what a port must under bisection or incast.
	MinBandwidth, MinLoaded spec.Rate
	// GPU has the bandwidth tests run between the GPUs that are nearest to the two adapters.
	GPU bool
	// Stderr gets the warnings and the progress. Terminal says that it is a person's screen.
	Stderr   io.Writer
	Terminal bool
}

// Acceptance is the outcome of accept, with all that its report shows.
type Acceptance struct {
	*Outcome
	Patterns                []Pattern
	Duration                time.Duration
	MinBandwidth, MinLoaded spec.Rate
	GPU                     bool
	Tested                  []TestedHost
	// Samples and Rails go by the hosts' own names.
	Samples fabric.Samples
	Rails   map[fabric.Endpoint]string
}

// TestedHost is a host with its reports from before and after the tests. Either may be nil.
type TestedHost struct {
	Name, OwnName string
	Before, After *fabric.Report
}

// acceptance is one run of accept.
type acceptance struct {
	*set
	opts     AcceptOptions
	samples  fabric.Samples
	progress progress
}

// Accept tests some hosts in depth. When ctx ends, it concludes from what it has.
func Accept(ctx context.Context, o AcceptOptions) *Acceptance {
	a := &acceptance{set: newSet(o.Options), opts: o, samples: fabric.Samples{}, progress: progress{w: o.Stderr, terminal: o.Terminal}}
	a.enlist(a.ask(ctx, o.Targets))
	before := a.readCounters(ctx)
	a.readVerdicts()
	a.compareCounts()
	a.warn()
	a.ping(ctx, a.samples, a.sampleOfPairs(DefaultPeers), true)
	a.addSuspects(a.samples.Blame(a.named(), a.busyPorts()).Ports)

	hosts := len(a.reporting())
	if hosts == 1 {
		a.cannotJudge(fabric.Endpoint{Host: a.reporting()[0].own}, "No other host answers, and a test needs two hosts.")
	}
	steps := map[Pattern]int{Pairs: graph.Rounds(hosts), Bisection: 1, Incast: incastRounds(hosts)}
	for _, p := range o.Patterns {
		a.progress.total += steps[p]
	}
	a.progress.start = time.Now()
	if slices.Contains(o.Patterns, Pairs) {
		a.allPairs(ctx)
	}
	a.retestAlone(ctx)
	a.judgeSamples(a.samples, a.hosts)
	if slices.Contains(o.Patterns, Bisection) {
		a.bisection(ctx)
	}
	if slices.Contains(o.Patterns, Incast) {
		a.incast(ctx)
	}
	a.progress.end()
	return a.wrapUp(ctx, before)
}

func (a *acceptance) wrapUp(ctx context.Context, before map[*host]*fabric.Report) *Acceptance {
	const afterInterrupt = 2 * time.Second
	reading, cancel := context.WithCancel(ctx)
	if ctx.Err() != nil {
		cancel()
		reading, cancel = context.WithTimeout(context.WithoutCancel(ctx), afterInterrupt)
	}
	defer cancel()
	after := a.readCounters(reading)
	a.judgeLinks(before, after)
	a.blameLinks(ctx)
	a.joinByRack()
	a.noteMisses()
	a.noteUntested()
	a.noteUnknownRates()
	a.excuseStarting(false)
	markShared(a.Findings, len(a.reporting()))
	o := a.opts
	result := &Acceptance{Patterns: o.Patterns, Duration: o.Duration, MinBandwidth: o.MinBandwidth, MinLoaded: o.MinLoaded,
		GPU: o.GPU, Samples: a.samples, Rails: a.rails}
	for _, h := range a.hosts {
		result.Tested = append(result.Tested, TestedHost{h.name, h.own, before[h], after[h]})
	}
	result.Outcome = a.finish(ctx, len(a.hosts))
	return result
}

// warn comes before anything heavy is sent.
func (a *acceptance) warn() {
	var inService []string
	for _, h := range a.reporting() {
		if h.report.Maintenance == nil {
			inService = append(inService, h.name)
		}
	}
	if inService != nil {
		fmt.Fprintf(a.opts.Stderr, "Warning: not in maintenance: %s. The usual limits apply there, so tests wait for each other, and some may not run.\n"+
			"To lift them, run \"fabric_exporter maintenance --for 2h\" on each.\n", printable.Text(hostlist.Compress(inService)))
	}
	if slices.Contains(a.opts.Patterns, Bisection) || slices.Contains(a.opts.Patterns, Incast) {
		fmt.Fprintln(a.opts.Stderr, "Warning: bisection and incast load switches that other hosts share, and may slow their jobs.")
	}
}

// readCounters returns each host's report, with error counters that were read for it.
func (a *acceptance) readCounters(ctx context.Context) map[*host]*fabric.Report {
	hosts := slices.DeleteFunc(a.reporting(), func(h *host) bool { return !h.answers() })
	each(hosts, func(h *host) {
		_, missed := a.Daemons.Run(ctx, h.target, fabric.Orders{ReadCounters: true}, 0)
		var report *fabric.Report
		if missed == nil {
			report, missed = a.Daemons.Report(ctx, h.target)
		}
		h.miss = missed
		if report != nil {
			h.report = report
		}
	})
	reports := map[*host]*fabric.Report{}
	for _, h := range hosts {
		if h.answers() {
			reports[h] = h.report
		}
	}
	return reports
}

// Risen returns how much a port's error counters rose during the tests, and whether they were read both times.
func (h TestedHost) Risen(id spec.PortID) (fabric.Errors, bool) {
	before, after := (&host{report: h.Before}).verdict(id).Link, (&host{report: h.After}).verdict(id).Link
	if before == nil || after == nil || before.Totals == nil || after.Totals == nil {
		return nil, false
	}
	return after.Totals.Since(before.Totals), true
}

// judgeLinks fails the ports whose physical errors rose during the tests, whose links are degrading, or which are cabled against the map.
func (a *acceptance) judgeLinks(before, after map[*host]*fabric.Report) {
	for _, h := range a.reporting() {
		for _, v := range h.report.Ports {
			port := fabric.EndpointAt(h.own, v.ID())
			clues := fabric.Clues{Warnings: v.Warnings}
			clues.Errors, _ = TestedHost{Before: before[h], After: after[h]}.Risen(v.ID())
			at := slices.IndexFunc(a.Findings, func(f Finding) bool { return f.ofHost() && f.endpoint() == port })
			switch {
			case at >= 0 && len(clues.Errors) > 0:
				a.Findings[at].Errors = clues.Errors
			case at >= 0:
			case clues.FailAcceptance():
				f := a.finding(port, fabric.Fault{Cause: fabric.BadSignal})
				f.Clues = clues
				a.Findings = append(a.Findings, f)
			case v.Miswired():
				a.Findings = append(a.Findings, a.finding(port, fabric.Fault{Cause: fabric.Miswired}))
			}
		}
	}
}

const setUp = 6 * time.Second

var (
	latency = kind{fabric.OfLatency, spec.Values{"test": "read_lat", "transport": "rc"}, setUp}
	// Streams sleep on completions, so that a host with few cores can fill all its rails at once.
	integrity = kind{fabric.OfIntegrity, spec.Values{"test": "write_bw", "transport": "rc", "bidirectional": "true", "verify": "true",
		"events": "true", "depth": "16", "duration": "100ms"}, setUp}
)

// stream has several queue pairs, to use all links of a bond and several paths.
func (a *acceptance) stream(test spec.Test) kind {
	options := spec.Values{"test": string(test), "transport": "rc", "size": "256KiB", "qps": "8", "depth": "8", "events": "true",
		"duration": a.opts.Duration.String()}
	timeout := a.opts.Duration + setUp
	if a.opts.GPU {
		options["gpu"], options["peer_gpu"] = string(spec.NearestGPU), string(spec.NearestGPU)
		timeout += 2 * spec.GPUStart
	}
	return kind{fabric.OfBandwidth, options, timeout}
}

// demanding gives some streams their threshold. A share needs the rates of both ports, which a software device lacks.
func (a *acceptance) demanding(least spec.Rate, tests []test) []test {
	for i, t := range tests {
		known := t.from.verdict(t.port).Rate > 0 && slices.ContainsFunc(t.to.report.Ports, func(v fabric.PortVerdict) bool { return v.Rate > 0 })
		if least.BytesPerSecond > 0 || (least.Share > 0 && known) {
			tests[i].kind = t.with("min_bandwidth", least.String())
		}
	}
	return tests
}

func reversed(pairs [][2]*host) (turned [][2]*host) {
	for _, p := range pairs {
		turned = append(turned, [2]*host{p[1], p[0]})
	}
	return turned
}

func (a *acceptance) allPairs(ctx context.Context) {
	hosts := a.reporting()
	for round := 0; round < graph.Rounds(len(hosts)) && ctx.Err() == nil; round++ {
		a.progress.step("pairs")
		var pairs [][2]*host
		for _, p := range graph.Round(len(hosts), round) {
			pairs = append(pairs, [2]*host{hosts[p[0]], hosts[p[1]]})
		}
		leftOut, pinged := a.unfit(), fabric.Samples{}
		a.measure(ctx, pinged, a.onEveryRail(longerPings, slices.Concat(pairs, reversed(pairs)), leftOut), true)
		maps.Copy(a.samples, pinged)
		for _, s := range pinged {
			// A silent pair would keep the whole round waiting for each of its tests.
			if s.Failure != nil && s.Failure.Reason.FabricFault() && s.Failure.Reason != spec.Threshold {
				leftOut[s.From] = true
			}
		}
		for _, tests := range [][]test{
			a.onEveryRail(latency, pairs, leftOut),
			a.demanding(a.opts.MinBandwidth, a.onEveryRail(a.stream(spec.WriteBW), pairs, leftOut)),
			a.demanding(a.opts.MinBandwidth, a.onEveryRail(a.stream(spec.WriteBW), reversed(pairs), leftOut)),
			a.onEveryRail(integrity, pairs, leftOut),
		} {
			a.measure(ctx, a.samples, tests, true)
		}
	}
}

// noteUnknownRates warns where --min-bandwidth was a share of a rate that is not known.
func (a *acceptance) noteUnknownRates() {
	unknown := map[fabric.Endpoint]bool{}
	for k, s := range a.samples {
		if k.Measure == fabric.OfBandwidth && s.Stream != nil && s.LinkRate == 0 && a.verdict(k.From).Rate == 0 && a.opts.MinBandwidth.Share > 0 {
			unknown[k.From] = true
		}
	}
	for port := range unknown {
		f := a.finding(port, fabric.Fault{Cause: fabric.Rate})
		f.Drain, f.Summary = false, "has no known rate, so its bandwidth was only compared with the other hosts'"
		a.Warnings = append(a.Warnings, f)
	}
}

// noteUntested lists the ports with a test that gave no result, unless a fault or a dead host accounts for that.
func (a *acceptance) noteUntested() {
	named := a.named()
	for _, k := range a.samples.Keys() {
		s := a.samples[k]
		unpaired := cannotPair(s) && (s.Failure.Reason != spec.Unsupported || k.Measure == fabric.OfLoss)
		if !s.Tested() && !unpaired && !named[k.From] && !named[k.To] && a.byOwn[k.From.Host].answers() && a.byOwn[k.To.Host].answers() {
			a.cannotJudge(k.From, a.whyUntested(s))
		}
	}
}
