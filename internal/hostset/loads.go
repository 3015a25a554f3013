package hostset

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// incastGroup is a receiver with its senders. A port in maintenance runs at most eight heavy tests at once.
const incastGroup = 8

// Load is what the ports of one rail carried under bisection or incast.
type Load struct {
	Pattern Pattern `json:"pattern"`
	Rail    string  `json:"rail"`
	// Ports counts those that were measured: the senders of bisection, and the receivers of incast. The figures are of one port.
	Ports   int     `json:"ports"`
	Mean    float64 `json:"mean_bytes_per_second"`
	Slowest float64 `json:"slowest_bytes_per_second"`
}

func (l Load) String() string {
	return fmt.Sprintf("Under %s, %s on rail %s carried %s each on average, and the slowest %s.",
		l.Pattern, phrase.Count(l.Ports, "port"), l.Rail, phrase.Bandwidth(l.Mean), phrase.Bandwidth(l.Slowest))
}

func (a *acceptance) addLoads(p Pattern, carried map[fabric.Endpoint]float64) {
	loads := map[string]Load{}
	for port, bandwidth := range carried {
		l, known := loads[a.rails[port]]
		if !known {
			l = Load{Pattern: p, Rail: a.rails[port], Slowest: bandwidth}
		}
		l.Ports++
		l.Mean, l.Slowest = l.Mean+(bandwidth-l.Mean)/float64(l.Ports), min(l.Slowest, bandwidth)
		loads[l.Rail] = l
	}
	for _, rail := range slices.Sorted(maps.Keys(loads)) {
		a.Loads = append(a.Loads, loads[rail])
	}
}

// loadedFinding drains no host: under load, the cause is as likely in the switches.
func (a *acceptance) loadedFinding(p Pattern, f Finding) {
	f.Drain, f.Pattern, f.Summary = false, p, f.Summary+", under "+string(p)
	a.Findings = append(a.Findings, f)
}

// runLoad runs some streams at once, and up to twice more while a port has one that was interrupted.
// All of them run again, to keep the load. Each port's samples are of one run, since they are added up.
func (a *acceptance) runLoad(ctx context.Context, tests []test) []*fabric.Sample {
	samples, busy := a.run(ctx, tests, true), a.busyPorts()
	for range 2 {
		again := map[fabric.Endpoint]bool{}
		for i, s := range samples {
			if interrupted(s) && tests[i].to.answers() && !busy[s.From] && !busy[s.To] {
				again[s.From] = true
			}
		}
		if len(again) == 0 {
			break
		}
		for i, s := range a.run(ctx, tests, true) {
			if s != nil && again[s.From] {
				samples[i] = s
			}
		}
	}
	return samples
}

// bisection has the first half of the list send to the second, and then the other way.
func (a *acceptance) bisection(ctx context.Context) {
	a.progress.step("bisection")
	hosts := slices.DeleteFunc(a.reporting(), func(h *host) bool { return !h.answers() })
	var pairs [][2]*host
	for i := range len(hosts) / 2 {
		pairs = append(pairs, [2]*host{hosts[i], hosts[len(hosts)-len(hosts)/2+i]})
	}
	carried, named := map[fabric.Endpoint]float64{}, a.named()
	for _, way := range [][][2]*host{pairs, reversed(pairs)} {
		tests := a.demanding(a.opts.MinLoaded, a.onEveryRail(a.stream(spec.WriteBW), way, named))
		samples := a.runLoad(ctx, tests)
		if slices.ContainsFunc(samples, func(s *fabric.Sample) bool { return s != nil && s.Troubled() }) { // only what happens twice counts
			samples = better(samples, a.runLoad(ctx, tests))
		}
		for _, s := range samples {
			switch fault := loadedFault(s); {
			case s == nil || cannotPair(s):
				continue
			case !s.Tested():
				a.cannotJudge(s.From, "Under bisection: "+a.whyUntested(s))
			case fault.Cause != "":
				a.loadedFinding(Bisection, a.pairFinding(s.From, s.To, fault))
			}
			if s.Stream != nil {
				carried[s.From] = s.Stream.Bandwidth
			}
		}
	}
	a.addLoads(Bisection, carried)
}

func loadedFault(s *fabric.Sample) fabric.Fault {
	if s == nil {
		return fabric.Fault{}
	}
	return fabric.Norms{}.Fault(fabric.OfBandwidth, s)
}

// better keeps the second sample of each test whose first failed.
func better(first, second []*fabric.Sample) []*fabric.Sample {
	for i, s := range first {
		if s != nil && s.Troubled() {
			first[i] = second[i]
		}
	}
	return first
}

func incastRounds(hosts int) int {
	groups := (hosts + incastGroup - 1) / incastGroup
	return (hosts + groups - 1) / max(groups, 1)
}

// incast deals the hosts into groups, in each of which every host in turn reads from all the others at once.
// The receiver starts the streams, so that one clock tells how they overlapped.
func (a *acceptance) incast(ctx context.Context) {
	var hosts []*host
	for _, h := range a.reporting() {
		if h.answers() && h.report.Maintenance == nil {
			a.cannotJudge(fabric.Endpoint{Host: h.own}, "Incast needs several heavy tests on one port, which only a host in maintenance allows.")
		} else if h.answers() {
			hosts = append(hosts, h)
		}
	}
	groups := make([][]*host, (len(hosts)+incastGroup-1)/incastGroup)
	for i, h := range hosts {
		groups[i%len(groups)] = append(groups[i%len(groups)], h)
	}
	carried := map[fabric.Endpoint]float64{}
	for round := 0; round < incastRounds(len(hosts)) && ctx.Err() == nil; round++ {
		a.progress.step("incast")
		var pairs [][2]*host
		for _, group := range groups {
			for i, sender := range group {
				if round < len(group) && i != round {
					pairs = append(pairs, [2]*host{group[round], sender})
				}
			}
		}
		a.incastRound(ctx, pairs, carried)
	}
	a.addLoads(Incast, carried)
}

func (a *acceptance) incastRound(ctx context.Context, pairs [][2]*host, carried map[fabric.Endpoint]float64) {
	tests := a.onEveryRail(a.stream(spec.ReadBW), pairs, a.named())
	var failing map[fabric.Endpoint]fabric.Fault
	for range 2 { // only what happens twice counts
		failing = a.judgeIncast(a.runLoad(ctx, tests), carried)
		tests = slices.DeleteFunc(tests, func(t test) bool { return failing[fabric.EndpointAt(t.from.own, t.port)].Cause == "" })
	}
	for port, fault := range failing {
		a.loadedFinding(Incast, a.finding(port, fault))
	}
}

func (a *acceptance) judgeIncast(samples []*fabric.Sample, carried map[fabric.Endpoint]float64) map[fabric.Endpoint]fabric.Fault {
	failing, streams, partial := map[fabric.Endpoint]fabric.Fault{}, map[fabric.Endpoint][]fabric.Streamed{}, map[fabric.Endpoint]bool{}
	for _, s := range samples {
		switch {
		case s == nil || cannotPair(s):
		case !s.Tested():
			partial[s.From] = true
			a.cannotJudge(s.From, "Under incast: "+a.whyUntested(s))
		case s.Stream == nil:
			failing[s.From] = loadedFault(s)
		default:
			streams[s.From] = append(streams[s.From], *s.Stream)
		}
	}
	for port, all := range streams {
		if partial[port] {
			continue
		}
		rate, least := a.verdict(port).Rate, a.opts.MinLoaded
		carried[port] = fabric.Together(all)
		if failing[port].Cause == "" && carried[port] < max(least.BytesPerSecond, least.Share*rate) {
			failing[port] = fabric.Fault{Cause: fabric.LowBandwidth, Direction: fabric.In, Bandwidth: carried[port], Rate: rate}
		}
	}
	return failing
}
