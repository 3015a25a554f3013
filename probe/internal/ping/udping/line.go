//go:build cgo

package udping

import (
	"context"
	crand "crypto/rand"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// replyTimeout is how long a reply may take before it is late.
const replyTimeout = time.Second

// line is the pings from one port to one responder, for as long as that honours their token.
type line struct {
	destination
	station *station
	binding device.Binding
	target  spec.Target
	peer    *control.Peer
	path    string // of its grant
	request grantRequest
	token   uint64
	far     fabric.Endpoint
	// lasting is false for a burst, which tells the responder nothing.
	lasting bool

	// The station's lock guards these.
	ledger ledger
	heard  uint64 // the peer's latest account, until it is asked for
	// answered says that a reply has come.
	answered bool
	// refused is how the adapter last failed one of its pings.
	refused ibverbs.Status
	// routersOut and routersBack are what its pings and their replies cross.
	routersOut, routersBack routerCounts
}

// learn finds the path to a peer. It puts what it learns into result, with an error too.
func (s *Service) learn(ctx context.Context, r session.Request, result *spec.Result) (*control.Peer, device.Binding, error) {
	peer, err := s.client.Resolve(ctx, r.Target)
	if err != nil {
		return nil, device.Binding{}, err
	}
	if route, err := s.devices.Ready(ctx, r.Spec); err != nil || result.Route.Device == "" {
		if route.Device != result.Route.Device || route.Port != result.Route.Port {
			result.Route = route // otherwise the pair keeps the peer's port that it had
		}
		if err != nil {
			return nil, device.Binding{}, err
		}
	}
	host, err := s.env.Describe(ctx, peer)
	if err != nil {
		return nil, device.Binding{}, err
	}
	path, binding, err := s.devices.Reach(ctx, r.Spec, host, device.Asking{Target: r.Target, Scheduled: r.Scheduled})
	result.PeerHost = &host
	result.Peer, result.Route, result.Notes = host.Name, path.Route(), path.Notes
	if path.Local.LinkLayer == spec.RoCE && err == nil {
		describeFlows(path, r.Spec, result)
	}
	return peer, binding, err
}

// describeFlows says how many paths the flows can cover.
func describeFlows(path device.Path, s spec.Spec, result *spec.Result) {
	const note = "%s sends all pings from one UDP port, so the flows do not spread over the fabric's paths on the way %s."
	result.Route.Flows = s.Flows.Or(spec.DefaultFlows)
	if path.Local.OneFlow && result.Route.Flows > 1 {
		result.Notes = append(result.Notes, fmt.Sprintf(note, path.Local.Device, "out"))
	}
	if path.Peer.OneFlow && result.Route.Flows > 1 {
		result.Notes = append(result.Notes, fmt.Sprintf(note, "The peer's "+path.Peer.Device, "back"))
	}
	if path.Local.OneFlow {
		result.Route.Flows = 1
	}
}

// dial finds the path to a peer, and opens a line on it.
func (s *Service) dial(ctx context.Context, r session.Request, interval time.Duration, window *pings.Window, result *spec.Result) (*line, error) {
	peer, binding, err := s.learn(ctx, r, result)
	if err != nil {
		return nil, err
	}
	return s.openLine(ctx, peer, binding, r.Spec, interval, window, result)
}

// openLine asks a peer for a token. The line sends nothing until it is told to.
func (s *Service) openLine(ctx context.Context, peer *control.Peer, binding device.Binding, asked spec.Spec, interval time.Duration,
	window *pings.Window, result *spec.Result) (*line, error) {
	st, err := s.acquire(ctx, binding, asked)
	if err != nil {
		return nil, err
	}
	l := &line{station: st, binding: binding, target: peer.Target, peer: peer, path: pingsPath + crand.Text(),
		far: fabric.EndpointAt(result.Peer, binding.To.PortID), lasting: !window.Whole,
		request: grantRequest{Options: asked.PeerValues(), Link: binding.Link, QP: st.listener.Number, Interval: interval}}
	calling, cancel := session.During(ctx, st.life)
	defer cancel()
	granted, err := l.call(calling, http.MethodPut)
	if err != nil && st.life.Err() != nil {
		err = startingAnew()
		if failure := s.devices.Check(ctx, st.key.port); failure != nil {
			err = failure
		}
	}
	if err == nil && (granted.Token == 0 || granted.QP > maxQPNumber) {
		err = failures.Malformed("reply")
	}
	if err == nil {
		l.destination, err = st.newDestination(binding, asked, granted.QP)
	}
	if err != nil {
		return nil, errors.Join(err, s.release(st))
	}
	l.token, window.Directed = granted.Token, granted.Arrived != nil
	// A random first number keeps a port's pairs from all sending their full pings at the same tick.
	l.ledger = ledger{window: window, flows: asked.Flows.Or(spec.DefaultFlows), replyTimeout: replyTimeout, next: uint64(rand.Uint32()), peer: granted.Calm,
		hardware: st.stamps && granted.Stamps && asked.Clock.Value != spec.ClockSoftware}
	if result.Route.Clock = spec.ClockSoftware; l.ledger.hardware {
		result.Route.Clock = spec.ClockHardware
	}
	st.mu.Lock()
	taken := st.lines[l.token] != nil
	if !taken {
		st.lines[l.token] = l
	}
	st.mu.Unlock()
	if taken {
		s.leave(st, l, l.destination)
		return nil, failures.Malformed("token")
	}
	return l, nil
}

func (l *line) call(ctx context.Context, method string) (grantReply, error) {
	request := l.request
	if l.lasting {
		l.station.mu.Lock()
		request.Account, request.Totals = l.station.account(), new(l.ledger.totals)
		l.station.mu.Unlock()
	}
	return control.Do[grantReply](ctx, l.peer, method, l.path, request)
}

// errRestarted says that the peer no longer knows the line's token.
var errRestarted = spec.Fail(spec.AgentUnreachable, spec.SidePeer, "The peer's exporter has restarted, or has reopened its port.")

// confirm asks the peer whether it was serving while the pending pings went unanswered.
func (l *line) confirm(ctx context.Context, method string) error {
	asked := time.Now()
	reply, err := l.call(ctx, method)
	if err != nil {
		return err
	}
	if reply.Token != l.token {
		return errRestarted
	}
	l.station.catchUp()
	l.station.mu.Lock()
	defer l.station.mu.Unlock()
	l.ledger.confirmByCall(reply.Calm, l.station.calm(), asked, reply.Arrived)
	l.heard = reply.Account
	return nil
}

func (l *line) close() {
	st := l.station
	st.mu.Lock()
	delete(st.lines, l.token)
	st.mu.Unlock()
	st.service.leave(st, l, l.destination)
}

// ping is called with the station's lock held. With the station's queue full, no ping is sent and none is lost.
func (l *line) ping(own calm) {
	flow, full := l.ledger.shape(l.ledger.next)
	size := smallSize
	if full {
		size = int(l.binding.MTU)
	}
	if !l.station.hasRoom() {
		return
	}
	p := packet{kind: kindPing, flow: flow, token: l.token, seq: l.ledger.next}
	if l.lasting {
		l.ledger.settle(time.Now()) // so that the responder hears of a loss at once
		p.tells, p.account, p.totals = true, l.station.account(), l.ledger.totals
	}
	wire := l.station.compose(p, size)
	if now := time.Now(); l.station.post(wire, &l.destination, flow, departure{from: l, seq: l.ledger.next}) {
		l.ledger.send(now, own)
	}
}

func (l *line) left(d departure, c ibverbs.Completion) {
	switch e := l.ledger.find(d.seq); {
	case e == nil:
	case c.Status == ibverbs.Success:
		e.stamp, e.stamped, e.unsent = c.Stamp, l.station.stamps, false
	case c.Status == ibverbs.Flushed:
		e.state = void
	default:
		e.state, l.refused = void, c.Status
	}
}

// settle counts what can be counted, and reports whether an unanswered ping is overdue and whether any is pending.
func (l *line) settle() (silent, pending bool) {
	l.station.catchUp()
	l.station.mu.Lock()
	defer l.station.mu.Unlock()
	if l.station.reap() != nil {
		l.station.end()
	}
	return l.ledger.settle(time.Now()), len(l.ledger.pending) > 0
}

// ignoreSilence discards the unanswered pings.
func (l *line) ignoreSilence() {
	l.station.mu.Lock()
	defer l.station.mu.Unlock()
	l.ledger.discard()
}

// report fills result in, unless there is nothing to tell.
func (l *line) report(result *spec.Result) bool {
	l.station.mu.Lock()
	defer l.station.mu.Unlock()
	l.ledger.settle(time.Now())
	told := l.ledger.window.Report(result)
	if l.refused != ibverbs.Success {
		result.Failure = spec.Fail(spec.CompletionError, spec.SideLocal, "%s could not send a ping: %s. Check its routes and firewall rules.", l.station.key.port, l.refused)
		l.refused, told = ibverbs.Success, true
	}
	return told
}

// ticker sends the pings of all of a station's lines that have one interval.
type ticker struct {
	lines map[*line]struct{}
	timer *time.Timer
}

// start pings at an interval, until stop is called.
func (l *line) start(interval time.Duration) (stop func()) {
	st := l.station
	st.mu.Lock()
	defer st.mu.Unlock()
	t := st.tickers[interval]
	if t == nil {
		t = &ticker{lines: map[*line]struct{}{}}
		st.tickers[interval] = t
		// Ports that tick together wake the process once. Under the software clock, each would time the others' work.
		origin := time.Now()
		if l.ledger.hardware {
			origin = st.service.born
		}
		t.timer = time.AfterFunc(0, func() {
			st.mu.Lock()
			defer st.mu.Unlock()
			if len(t.lines) == 0 {
				return
			}
			if st.reap() != nil {
				st.end()
			}
			own := st.calm()
			for l := range t.lines {
				l.ping(own)
			}
			t.timer.Reset(interval - time.Since(origin)%interval)
		})
	}
	t.lines[l] = struct{}{}
	return func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		if delete(t.lines, l); len(t.lines) == 0 {
			t.timer.Stop()
			delete(st.tickers, interval)
		}
	}
}
