package simfleet

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// RoutedOptions describe a routed fabric. Its racks have 32 hosts unless RackSize says otherwise.
type RoutedOptions struct {
	Options
	Tiers int // 2 or 3
	// Silent is the share of routers that answer no trace.
	Silent float64
	// Stale is the share of paths that is kept out of date: whenever a trace has caught up with one, another flow moves.
	Stale float64
}

// Routed is a fleet on a routed fabric. Each host has a real [paths.Book], which chooses what to trace, and their updates
// go to a real [links.Map]. The hosts have no [fabric.Monitor], which would be too slow, and call all their ports healthy.
type Routed struct {
	network
	clos
	stale   float64
	seconds atomic.Int64
	books   []*paths.Book
	flows   []*routedLine
	// losses has what each link now drops, and outdated counts the legs that have moved since their last trace.
	losses   []float64
	outdated int

	fleet  *links.Map
	stamps []string
	// updates has the last round's, for the baseline.
	updates []paths.Update
}

const legsInLine = 2 * spec.DefaultFlows

// routedLine is one pair's pings.
type routedLine struct {
	fleet    *Routed
	from, to *Port
	pair     *paths.Pair
	next     int
	// taken is each leg's route, and traced what it was at the last trace.
	taken, traced [legsInLine]route
	seen          uint32 // a bit for each leg that has been traced
}

// NewRouted returns a fleet whose daemons have just started.
func NewRouted(o RoutedOptions) *Routed {
	if o.RackSize == 0 {
		o.RackSize = uplinks
	}
	r := &Routed{network: newNetwork(o.Options), stale: o.Stale, fleet: links.NewMap(), stamps: make([]string, o.Hosts), updates: make([]paths.Update, o.Hosts)}
	r.clos = newClos(&r.network, o.Tiers, o.Silent)
	r.losses = make([]float64, len(r.links))
	for host := range o.Hosts {
		r.books = append(r.books, paths.NewBook(fmt.Sprint("start", host), epoch))
		r.books[host].SetTracing(true)
	}
	for _, ends := range r.pairs {
		l := &routedLine{fleet: r, from: ends[0], to: ends[1], next: r.random.IntN(legsInLine)}
		for leg := range paths.Leg(legsInLine) {
			l.reroute(leg)
		}
		l.pair = r.books[l.from.host].Open(l)
		r.flows = append(r.flows, l)
	}
	return r
}

// Now is the virtual time. It may be called from any goroutine.
func (r *Routed) Now() time.Time { return epoch.Add(time.Duration(r.seconds.Load()) * time.Second) }

func (l *routedLine) ends(leg paths.Leg) (from, to *Port) {
	if leg.IsBack() {
		return l.to, l.from
	}
	return l.from, l.to
}

func (r *Routed) leafOf(p *Port) *leaf { return &r.leaves[p.rack.number*r.Rails+p.rail] }

func (l *routedLine) isOutdated(leg paths.Leg) int {
	if l.seen>>leg&1 != 0 && l.taken[leg] != l.traced[leg] {
		return 1
	}
	return 0
}

func (l *routedLine) reroute(leg paths.Leg) {
	r := l.fleet
	from, to := l.ends(leg)
	r.outdated -= l.isOutdated(leg)
	l.taken[leg] = r.route(r.leafOf(from), r.leafOf(to), r.random.Uint64())
	r.outdated += l.isOutdated(leg)
}

// Reroute gives every flow that leaves a router another path by chance, as a change of its routes does.
func (r *Routed) Reroute(at *Router) {
	for _, l := range r.flows {
		for leg, taken := range l.taken {
			if r.links[taken[0]].From == at {
				l.reroute(paths.Leg(leg))
			}
		}
	}
}

// Ends is part of [paths.Line].
func (l *routedLine) Ends() paths.Ends {
	return paths.Ends{PortID: l.from.PortID(), Peer: l.to.Endpoint, Flows: spec.DefaultFlows, Directed: true}
}

// Trace is part of [paths.Line]. Its packets are lost as any others are.
func (l *routedLine) Trace(_ context.Context, leg paths.Leg) paths.Trace {
	r := l.fleet
	from, _ := l.ends(leg)
	r.outdated -= l.isOutdated(leg)
	l.traced[leg], l.seen = l.taken[leg], l.seen|1<<leg

	hops, loss := make([]paths.Hop, 0, len(route{})+1), from.Fault.Out+from.weather.pause
	ask := func(router *Router, address paths.Hop) {
		if router.Silent || r.random.Float64() < loss {
			address = paths.Gap
		}
		hops = append(hops, address)
	}
	ask(r.leafOf(from).Router, r.leafOf(from).gateway)
	for _, n := range l.taken[leg] {
		if n != 0 {
			loss += r.losses[n]
			ask(r.links[n].To, r.links[n].Ingress)
		}
	}
	return paths.Trace{Path: paths.Join(hops)}
}

// endLoss is what is lost between two ports apart from the links between routers.
func (r *Routed) endLoss(from, to *Port) float64 {
	loss := 2*r.Background + from.Fault.Out + to.Fault.In + from.weather.pause + to.weather.pause + to.weather.congestion
	if from.rack != to.rack {
		loss += from.rack.weather.congestion
	}
	return loss
}

// ping plays a second of a line's pings.
func (r *Routed) ping(l *routedLine, into *spec.Pings) {
	clear(into.Detail.Flows)
	into.Small, into.MTU = spec.Loss{}, spec.Loss{}
	out, back := r.endLoss(l.from, l.to), r.endLoss(l.to, l.from)
	lost := func(atEnds float64, via *route) bool {
		return r.random.Float64() < atEnds+r.losses[via[0]]+r.losses[via[1]]+r.losses[via[2]]+r.losses[via[3]]
	}
	for range stepsInSecond {
		flow, size := l.next/2%spec.DefaultFlows, &into.Small
		if l.next%2 == 1 {
			size = &into.MTU
		}
		l.next++
		size.Sent++
		switch c := &into.Detail.Flows[flow]; {
		case lost(out, &l.taken[paths.Out(flow)]):
			c.LostOut, size.Lost = c.LostOut+1, size.Lost+1
		case lost(back, &l.taken[paths.Back(flow)]):
			c.LostBack, size.Lost = c.LostBack+1, size.Lost+1
		}
	}
}

// Run lets whole seconds pass.
func (r *Routed) Run(d time.Duration) {
	pings := spec.Pings{Detail: &spec.PingDetail{Directed: true, Flows: make([]spec.FlowPings, spec.DefaultFlows)}}
	for range d / time.Second {
		since := float64(r.seconds.Add(1) - 1)
		r.forecast(time.Duration(since)*time.Second, time.Second)
		for n, link := range r.Links() {
			r.losses[n+2] = r.Background + link.Loss
			if r.Jobs != NoJobs {
				r.losses[n+2] += link.congestion.mean(&linkBursts, since, since+1, r.random)
			}
		}
		now := r.Now()
		for _, l := range r.flows {
			r.ping(l, &pings)
			r.books[l.from.host].Observe(l.pair, &pings, now)
		}
		for _, book := range r.books {
			for _, job := range book.Due(now) {
				book.Learn(job, job.Line.Trace(context.Background(), job.Leg), now)
			}
		}
		// Only a leg that has been traced can go out of date, so the share is reached as the first traces end.
		wanted := int(r.stale * float64(len(r.flows)*legsInLine) * min(1, since/learning.Seconds()))
		for tries := 4 * (wanted - r.outdated); r.outdated < wanted && tries > 0; tries-- {
			r.flows[r.random.IntN(len(r.flows))].reroute(paths.Leg(r.random.IntN(legsInLine)))
		}
	}
}

// learning is how long the daemons take to trace all their flows once.
const learning = 6 * time.Minute

// Learn lets the daemons trace their flows.
func (r *Routed) Learn() { r.Run(learning) }

// Report returns what a host's daemon would answer. It may be called from any goroutine.
func (r *Routed) Report(host int, stamp string) paths.Report {
	now := r.Now()
	verdicts := fabric.Report{Host: r.Port(host, 0).Host, Time: now, RecordedSince: epoch, Rack: r.rackLabel(host)}
	for rail := range r.Rails {
		verdicts.Ports = append(verdicts.Ports, fabric.PortVerdict{
			Device: r.Port(host, rail).Device, Port: 1, Healthy: new(true), Rail: fmt.Sprint("rail", rail), Model: "simulated",
			State: spec.StateActive, Fault: fabric.Fault{Rate: LinkRate},
		})
	}
	return paths.Report{Verdicts: verdicts, Flows: r.books[host].Update(stamp, now)}
}

// Round gathers all reports, and blames.
func (r *Routed) Round() links.Findings {
	for host := range r.books {
		report := r.Report(host, r.stamps[host])
		if err := r.fleet.Take(report.Verdicts.Host, &report); err != nil {
			panic(err) // a Book's own update is always valid
		}
		r.stamps[host], r.updates[host] = report.Flows.Stamp, paths.Update{Pairs: report.Flows.Pairs, Losses: report.Flows.Losses}
	}
	return r.fleet.Blame(r.Now())
}

// Coverage returns the share of links that some flow crosses.
func (r *Routed) Coverage() float64 {
	for _, l := range r.flows {
		for _, taken := range l.taken {
			for _, n := range taken {
				r.links[n].covered = true
			}
		}
	}
	covered := 0
	for _, link := range r.Links() {
		if link.covered {
			covered++
		}
	}
	return float64(covered) / float64(len(r.Links()))
}

// Is reports whether a named link is this one. Of a link to a silent router, only the near end can be named.
func (r *Routed) Is(named links.Link, link *Link) bool {
	if named.To.ID == "" {
		return link.To.Silent && r.owner[named.From.ID] == link.From
	}
	return named.To.Port == link.Ingress && (named.From.ID == "" || r.owner[named.From.ID] == link.From)
}

// RouterOf returns the router that a named switch is, or nil.
func (r *Routed) RouterOf(named links.Switch) *Router { return r.owner[named.ID] }
