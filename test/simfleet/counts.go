package simfleet

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// FalseFault is loss for which a sound port was blamed.
type FalseFault struct {
	Port fabric.Endpoint
	fabric.Finding
}

// counted is a port in a run by counts.
type counted struct {
	judge   fabric.LossJudge
	account fabric.Account
	blamed  bool
	// busyUntil is when its last load stops counting, as in the daemon.
	load      float64
	busyUntil time.Duration
}

// RunByCounts runs a sound fleet for a long time, and returns its false faults. Each pair's pings are drawn
// as one count for each interval, and go straight to the real judge of loss. That is far faster than ping by ping.
func RunByCounts(o Options, length, interval time.Duration) []FalseFault {
	n := newNetwork(o)
	return n.runByCounts(length, interval)
}

// runByCounts knows of no fault but plain loss.
func (n *network) runByCounts(length, interval time.Duration) (faults []FalseFault) {
	ports := make([]counted, len(n.ports))
	at := func(p *Port) *counted { return &ports[p.host*n.Rails+p.rail] }
	type pair struct {
		from, to          *Port
		prober, responder *counted
		// ofResponder is the prober's witness, and ofProber the responder's.
		ofResponder, ofProber *fabric.Witness
	}
	pairs := make([]pair, len(n.pairs))
	for i, ends := range n.pairs {
		from, to := ends[0], ends[1]
		p := pair{from, to, at(from), at(to), at(from).judge.Witness(to.Endpoint), at(to).judge.Witness(from.Endpoint)}
		if n.Labelled {
			p.ofProber.Scope = fabric.CrossRack
			if from.rack == to.rack {
				p.ofProber.Scope = fabric.InRack
			}
			p.ofResponder.Scope = p.ofProber.Scope
		}
		pairs[i] = p
	}

	sent := uint64(interval / Step)
	for since := time.Duration(0); since < length; since += interval {
		n.forecast(since, interval)
		now := epoch.Add(since + interval)
		for _, p := range pairs {
			out := draw(n.random, sent, n.pathLoss(p.from, p.to)+p.from.Fault.Out+p.to.Fault.In)
			back := draw(n.random, sent-out, n.pathLoss(p.to, p.from)+p.to.Fault.Out+p.from.Fault.In)
			lost := out + back
			small, full := spec.Loss{Sent: sent / 2, Lost: lost / 2}, spec.Loss{Sent: sent - sent/2, Lost: lost - lost/2}
			e := fabric.Evidence{Tally: fabric.ProberTally(small, full, out, back, true)}
			if lost > 0 {
				e.Lost = fabric.Span{From: now.Add(-interval), To: now}
			}
			told := e.Reverse()
			p.ofResponder.Pinged(&e, now)
			p.ofProber.Told(&told, now)
			p.ofResponder.Hear(p.responder.account, now)
			p.ofProber.Hear(p.prober.account, now)
		}
		for i, p := range n.ports {
			c := &ports[i]
			if p.weather.load >= c.load || since >= c.busyUntil {
				c.load, c.busyUntil = p.weather.load, since+5*time.Second
			}
			c.judge.Judge(now, fabric.Conditions{Load: c.load, Fresh: 10*time.Second + interval})
			c.account, _ = fabric.UnpackAccount(c.judge.Account().Pack())
			finding, blamed := c.judge.Finding()
			if blamed && !c.blamed {
				faults = append(faults, FalseFault{p.Endpoint, finding})
			}
			c.blamed = blamed
		}
	}
	return faults
}

// draw returns how many of n packets are lost, each with the same chance.
func draw(random *rand.Rand, n uint64, chance float64) (lost uint64) {
	if chance >= 1 {
		return n
	}
	// Most draws are none, which this tells without a logarithm: the chance of any is under n times that of one.
	u := random.Float64()
	if u >= float64(n)*chance {
		return 0
	}
	// The gaps between losses are geometric.
	for position := 0.0; ; lost++ {
		position += math.Floor(math.Log1p(-u)/math.Log1p(-chance)) + 1
		if position > float64(n) {
			return lost
		}
		u = random.Float64()
	}
}
