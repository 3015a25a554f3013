package fabric

import (
	"maps"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// corruptionCounts is how long a changed payload counts against a port.
	corruptionCounts = 5 * time.Minute
	// settling is how long a port waits for its peers to say that the trouble is theirs.
	settling = 3 * time.Second
)

// judgeCorruption blames a port whose payloads have changed with two peers. With one, that peer may be the cause.
func (p *port) judgeCorruption(now time.Time) (Finding, bool) {
	var seen Span
	peers := 0
	for _, w := range p.loss.witnesses {
		if !w.corruptAt.IsZero() && now.Sub(w.corruptAt) < corruptionCounts {
			if w.standing == Losing {
				w.corruptAt = time.Time{}
				continue
			}
			peers++
			seen = seen.join(Span{w.corruptAt, w.corruptAt})
		}
	}
	if !p.corrupt.heldFor(settling, peers > 1, now) {
		return Finding{}, false
	}
	return Finding{Fault: Fault{Cause: Corrupt, Direction: Unknown}, Start: p.corrupt.since, Last: seen.To}, true
}

// moduleTally is how one module's pairs from one port stand.
type moduleTally struct {
	judged, failing           []*Pair
	passInRack, failInRack    int
	peersHeard, peersFailAlso int
}

// judgeTests blames a port whose scheduled test fails with most of its peers, while theirs pass.
func (p *port) judgeTests(now time.Time) (found Finding, ok bool) {
	p.testsFail = false
	if !slices.ContainsFunc(p.pairs, (*Pair).failsUnexplained) {
		clear(p.failing)
		return Finding{}, false
	}
	modules := p.tallyModules()
	maps.DeleteFunc(p.failing, func(name string, _ steady) bool { return modules[name] == nil })
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		m, held := modules[name], p.failing[name]
		most := 2*len(m.failing) > len(m.judged)
		p.testsFail = p.testsFail || (most && len(m.judged) > 1)
		stands := most && m.failInRack >= m.passInRack && 2*m.peersFailAlso <= m.peersHeard
		// Where all ports fail alike, it takes an interval until each has run its own tests.
		if held.heldFor(m.judged[0].Interval+settling, stands, now) && !ok {
			found, ok = Finding{Fault: testFault(m.failing[0]), Start: held.since}, true
			if len(m.judged) == 1 {
				found.SharedWith = new(m.failing[0].PeerEndpoint())
			}
		}
		p.failing[name] = held
	}
	return found, ok
}

func (p *port) tallyModules() map[string]*moduleTally {
	modules := map[string]*moduleTally{}
	for _, pair := range p.pairs {
		fails := pair.failsUnexplained() && pair.Failure.Reason != spec.Corrupt
		// A result from before the end of another fault is that fault's.
		if (!fails && pair.State != Passing) || !pair.judgedAt.After(p.troubledAt) {
			continue
		}
		w := p.witnessOf(pair.PeerEndpoint())
		if w != nil && w.standing == Losing {
			continue
		}
		if modules[pair.Module] == nil {
			modules[pair.Module] = &moduleTally{}
		}
		m := modules[pair.Module]
		m.judged = append(m.judged, pair)
		if fails {
			m.failing = append(m.failing, pair)
		}
		switch {
		case pair.Scope == InRack && fails:
			m.failInRack++
		case pair.Scope == InRack:
			m.passInRack++
		}
		if w != nil && w.heard {
			m.peersHeard++
			if w.account.TestsFail {
				m.peersFailAlso++
			}
		}
	}
	return modules
}

// testFault describes a failing pair.
func testFault(p *Pair) Fault {
	f := Fault{Cause: Failed, Direction: Unknown, Module: p.Module, Reason: p.Failure.Reason}
	switch reason := p.Failure.Reason; {
	case reason == spec.Corrupt:
		f.Cause = Corrupt
	case p.Spec.Test == spec.Ping && (reason == spec.NoAnswer || reason == spec.NoPath):
		f.Cause = NoAnswer
	case p.Failure.Cause == spec.OverMaxLoss && p.Loss != nil:
		f.Cause, f.LossRatio = Loss, p.Loss.Ratio()
	}
	return f
}
