package simfleet

import (
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	replyTimeout = time.Second
	roundTrip    = 4 * time.Microsecond
)

// line plays one pair's pings with the daemon's timing. They settle in order. An unanswered one is lost
// a second after it was sent, and only once a later reply or a call shows that the responder was running.
type line struct {
	from, to   *end
	ping, test *fabric.Pair
	turn       int // the second of each 30 in which its test runs

	window  pings.Window
	next    int
	pending []pending
	// settled has what the prober has yet to tell the responder, and told what the responder's monitor has yet to take.
	settled, told                   totals
	heardByProber, heardByResponder uint64
}

type pending struct {
	pings.Ping
	confirmed bool
}

type totals struct {
	small, full spec.Loss
	out, back   uint64
}

func (t totals) tally() fabric.Tally { return fabric.ProberTally(t.small, t.full, t.out, t.back, true) }

func (t *totals) add(other totals) {
	t.small = spec.Loss{Sent: t.small.Sent + other.small.Sent, Lost: t.small.Lost + other.small.Lost}
	t.full = spec.Loss{Sent: t.full.Sent + other.full.Sent, Lost: t.full.Lost + other.full.Lost}
	t.out, t.back = t.out+other.out, t.back+other.back
}

// arrives draws the fate of one packet.
func (f *Fleet) arrives(from, to *end, full bool, flow int) bool {
	if from.Fault.Blocked || from.Fault.Down || to.Fault.Down {
		return false
	}
	if share := to.Fault.loses(to.Fault.In, full, flow); share > 0 && f.random.Float64() < share {
		if to.Fault.Physical {
			to.damaged++
		}
		return false
	}
	return f.random.Float64() >= f.pathLoss(from.Port, to.Port)+from.Fault.loses(from.Fault.Out, full, flow)
}

func (f *Fleet) send(l *line, now time.Time) {
	if l.from.host.stopped || l.from.Fault.Blocked || l.from.Fault.Down {
		return // what has not left is not lost
	}
	l.settle(now)
	p := pings.Ping{Full: l.next%2 == 1, Flow: l.next / 2 % spec.DefaultFlows, Sent: now, Fate: pings.Lost, Leg: pings.OutLeg}
	l.next++
	if !l.to.host.stopped && f.arrives(l.from, l.to, p.Full, p.Flow) {
		l.tellResponder()
		p.Leg = pings.BackLeg
		if f.arrives(l.to, l.from, p.Full, p.Flow) {
			p.Fate = pings.Answered
			l.confirm(now)
			if !p.Full {
				l.window.Sample(roundTrip + l.from.Fault.Delay + l.to.Fault.Delay)
			}
		}
	}
	if l.to.old {
		p.Leg = pings.EitherLeg
	}
	l.pending = append(l.pending, pending{Ping: p})
}

func (l *line) tellResponder() {
	if l.from.account != 0 && !l.to.old {
		l.told.add(l.settled)
		l.heardByResponder = l.from.account
	}
	l.settled = totals{}
}

// confirm takes word from the responder that it was running until then.
func (l *line) confirm(until time.Time) {
	for i := range l.pending {
		l.pending[i].confirmed = l.pending[i].confirmed || !l.pending[i].Sent.After(until)
	}
	l.heardByProber = l.to.account
}

// settle reports whether an unanswered ping is overdue.
func (l *line) settle(now time.Time) (silent bool) {
	done := 0
	for _, p := range l.pending {
		lost := p.Fate == pings.Lost
		if due := now.Sub(p.Sent) >= replyTimeout; lost && (!due || !p.confirmed) {
			silent = due
			break
		}
		done++
		l.window.Settle(p.Ping)
		size := &l.settled.small
		if p.Full {
			size = &l.settled.full
		}
		size.Sent++
		switch {
		case lost && p.Leg == pings.OutLeg:
			size.Lost, l.settled.out = size.Lost+1, l.settled.out+1
		case lost:
			size.Lost, l.settled.back = size.Lost+1, l.settled.back+1
		}
	}
	l.pending = l.pending[:copy(l.pending, l.pending[done:])]
	return silent
}

func (l *line) blank() spec.Result {
	route := spec.Route{Device: l.from.Device, Port: 1, PeerDevice: l.to.Device, PeerPort: 1, Clock: spec.ClockHardware}
	return spec.Result{Spec: l.ping.Spec, Peer: l.to.Host, Route: route}
}

// refusal is what the prober's own port, or a call to the responder, says against any probe.
func (l *line) refusal(calls bool) *spec.Failure {
	switch {
	case l.from.Fault.Down:
		return spec.Fail(spec.PortDown, spec.SideLocal, "It is down.")
	case !calls:
	case l.to.host.stopped:
		return spec.Fail(spec.AgentUnreachable, spec.SidePeer, "It refuses connections.")
	case l.to.Fault.Down:
		return spec.Fail(spec.PortDown, spec.SidePeer, "It is down.")
	}
	return nil
}

func (l *line) report(now time.Time) {
	r, silent := l.blank(), l.settle(now)
	switch r.Failure = l.refusal(silent); {
	case r.Failure != nil:
		l.window.Forget()
	case l.from.blocked():
		r.Failure = spec.Fail(spec.NoAnswer, spec.SideLocal, "It is blocked.").WithCause(spec.Blocked)
	case silent && l.to.blocked() && !l.to.old:
		r.Failure = spec.Fail(spec.NoAnswer, spec.SidePeer, "It is blocked.").WithCause(spec.Blocked)
	case silent:
		l.tellResponder()
		l.confirm(now.Add(-replyTimeout))
		l.settle(now)
	}
	if r.Failure != nil {
		l.pending = l.pending[:0]
	} else if !l.window.Report(&r) {
		return
	}
	l.from.host.monitor.Observe(l.ping, &r, now)
}

// runTest plays read_lat, which fails once a packet has been lost seven times over.
func (f *Fleet) runTest(l *line, now time.Time) {
	r := l.blank()
	r.Spec, r.Failure = l.test.Spec, l.refusal(true)
	for try := 0; r.Failure == nil && r.RTT == nil; try++ {
		if f.arrives(l.from, l.to, false, l.turn%spec.DefaultFlows) && f.arrives(l.to, l.from, false, l.turn%spec.DefaultFlows) {
			r.RTT = spec.NewRoundTrips([]time.Duration{roundTrip + l.from.Fault.Delay + l.to.Fault.Delay})
		} else if try == spec.DefaultRetryCount {
			r.Failure = spec.Fail(spec.NoAnswer, spec.SidePath, "Nothing arrives.")
		}
	}
	l.from.host.monitor.Observe(l.test, &r, now)
}
