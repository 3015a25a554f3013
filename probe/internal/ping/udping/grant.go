//go:build cgo

package udping

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// pingsPath takes PUT and DELETE, followed by an id that the pinger makes up. A repeated PUT
// keeps the token, and is how a pinger asks whether the same responder is still serving.
const pingsPath = "pings/"

// grantRequest asks a peer to answer pings.
type grantRequest struct {
	Options  spec.Values   `json:"options"`
	Link     device.Link   `json:"link"` // as the pinger holds it
	QP       uint32        `json:"qp"`   // where replies go
	Interval time.Duration `json:"interval_ns"`
	// Account and Totals are as in a ping, for when none gets through. The first release sends neither.
	Account uint64  `json:"account,string,omitempty"`
	Totals  *totals `json:"totals,omitempty"`
}

// grantReply is also the reply to a DELETE.
type grantReply struct {
	// Token stays the same for as long as one process has answered without a break.
	Token  uint64 `json:"token,string"`
	QP     uint32 `json:"qp"`
	Stamps bool   `json:"stamps,omitempty"`
	Calm   calm   `json:"calm"`
	// Account and Arrived are as in a reply, for when none gets through. The first release sends neither.
	Account uint64    `json:"account,string,omitempty"`
	Arrived *arrivals `json:"arrived,omitempty"`
}

const (
	maxGrants          = 2048
	maxGrantsPerCaller = 256
	maxQPNumber        = 1<<24 - 2
	// A grant ends after three intervals without a ping or a call, within these bounds.
	shortestLease, longestLease = 30 * time.Second, time.Hour
)

type grantKey struct {
	caller netip.Addr
	id     string
}

// grant is one pinger's right to replies. Its goroutine owns what it holds.
type grant struct {
	destination
	caller  netip.Addr
	names   []string
	listed  string // its name in its own list
	far     fabric.Endpoint
	token   uint64
	revoke  context.CancelFunc
	ready   chan struct{} // closed once station and binding, or err, are set
	ended   chan struct{} // closed once it is freed
	doubted chan struct{} // told when the pinger asks about a silence
	err     error
	station *station
	binding device.Binding
	tracing sync.Mutex // held for a trace of its replies

	// The station's lock guards these.
	used       time.Time
	earlier    holdTime
	hasEarlier bool
	arrivals   arrivals
	claims     claims
	routers    routerCounts
	heard      uint64 // the pinger's latest account, until it is asked for
}

func (s *Service) route(routes *control.Server) {
	control.Handle(routes, http.MethodPut, pingsPath+"{id}", func(ctx context.Context, call control.Call, request grantRequest) (grantReply, error) {
		g, err := s.admit(call, request)
		if err != nil {
			return grantReply{}, err
		}
		return g.reply(ctx, request)
	})
	control.Handle(routes, http.MethodDelete, pingsPath+"{id}", func(ctx context.Context, call control.Call, _ control.None) (grantReply, error) {
		s.mu.Lock()
		g := s.grants[grantKey{call.Remote, call.ID}]
		s.mu.Unlock()
		if g == nil {
			return grantReply{}, nil // no token is 0
		}
		reply, err := g.reply(ctx, grantRequest{})
		g.revoke()
		select {
		case <-g.ended:
		case <-ctx.Done():
		}
		return reply, err
	})
}

// admit finds the caller's grant, or starts one.
func (s *Service) admit(call control.Call, request grantRequest) (*grant, error) {
	asked, err := session.PeerSpec(request.Options)
	if err != nil {
		return nil, err
	}
	if asked.Test != spec.Ping || asked.Transport != spec.UD || request.QP > maxQPNumber {
		return nil, failures.Malformed("request")
	}
	key := grantKey{call.Remote, call.ID}
	s.mu.Lock()
	defer s.mu.Unlock()
	if g := s.grants[key]; g != nil {
		select {
		case g.doubted <- struct{}{}:
		default:
		}
		return g, nil
	}
	own := 0
	for other := range s.grants {
		if other.caller == key.caller {
			own++
		}
	}
	switch {
	case s.life.Err() != nil:
		return nil, spec.Fail(spec.AgentUnreachable, spec.SideLocal, "The exporter is stopping.")
	case len(s.grants) >= maxGrants || own >= maxGrantsPerCaller:
		return nil, admit.Busy(shortestLease, "A host answers at most %d pingers, and %d of one caller. A place becomes free %s after one stops.", maxGrants,
			maxGrantsPerCaller, shortestLease)
	}
	g := &grant{names: call.Names, token: payload.NewToken(), ready: make(chan struct{}), ended: make(chan struct{}), doubted: make(chan struct{}, 1)}
	g.identify(call, request.Link.From.PortID)
	var life context.Context
	life, g.revoke = context.WithCancel(s.life)
	s.grants[key] = g
	s.work.Go(func() {
		defer close(g.ended)
		defer g.revoke()
		if g.err = g.open(life, s, request, asked); g.err == nil {
			close(g.ready)
			g.serve(life, min(max(3*min(request.Interval, longestLease), shortestLease), longestLease))
		}
		s.mu.Lock()
		delete(s.grants, key)
		s.mu.Unlock()
		if g.err != nil {
			close(g.ready)
			return
		}
		s.leave(g.station, g, g.destination)
	})
	return g, nil
}

// identify takes the caller's names: first the listed one, where it has found itself, and last its own.
func (g *grant) identify(call control.Call, port spec.PortID) {
	const longestDevice, lastPort = 64, 255
	g.caller = call.Remote
	g.far = fabric.Endpoint{Host: call.Remote.String(), Device: printable.Name(port.Device[:min(len(port.Device), longestDevice)]),
		Port: min(max(port.Number, 1), lastPort)}
	if n := len(call.Names); n > 0 {
		g.listed, g.far.Host = printable.Name(call.Names[0]), printable.Name(call.Names[n-1])
	}
}

func (g *grant) open(ctx context.Context, s *Service, request grantRequest, asked spec.Spec) (err error) {
	if g.binding, err = s.devices.Bind(ctx, request.Link.Reverse()); err != nil {
		return err
	}
	g.station, err = s.acquire(ctx, g.binding, asked)
	if err != nil {
		return err
	}
	g.destination, err = g.station.newDestination(g.binding, asked, request.QP)
	if err != nil {
		return errors.Join(err, s.release(g.station))
	}
	g.station.mu.Lock()
	defer g.station.mu.Unlock()
	g.station.grants[g.token], g.used = g, time.Now()
	return nil
}

// serve returns once the grant is revoked, its station has ended or its lease has run out.
func (g *grant) serve(ctx context.Context, lease time.Duration) {
	st := g.station
	timer := time.NewTimer(lease)
	defer timer.Stop()
	for ended := false; !ended; {
		select {
		case <-ctx.Done():
		case <-st.life.Done():
		case <-timer.C:
		case <-g.doubted:
			st.renew(g, &g.destination)
		}
		st.mu.Lock()
		left := lease - time.Since(g.used)
		if ended = left <= 0 || ctx.Err() != nil || st.life.Err() != nil; ended {
			delete(st.grants, g.token)
		}
		st.mu.Unlock()
		timer.Reset(left)
	}
}

func (g *grant) reply(ctx context.Context, request grantRequest) (grantReply, error) {
	select {
	case <-g.ready:
	case <-ctx.Done():
		return grantReply{}, failures.Stuck()
	}
	if g.err != nil {
		return grantReply{}, g.err
	}
	st := g.station
	// A port that went down a moment ago is the cause of the silence that the caller is asking about.
	if failure := st.service.devices.Check(ctx, st.key.port); failure != nil {
		return grantReply{}, failure
	}
	if st.service.use(st) {
		st.catchUp()
		if err := st.service.release(st); err != nil {
			return grantReply{}, err
		}
	}
	if failure := st.blocked(); failure != nil {
		return grantReply{}, failure
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.grants[g.token] == nil || st.life.Err() != nil {
		return grantReply{}, startingAnew()
	}
	g.used = time.Now()
	if request.Totals != nil {
		g.hear(request.Account, *request.Totals)
	}
	return grantReply{Token: g.token, QP: st.listener.Number, Stamps: st.stamps, Calm: st.calm(), Account: st.account(), Arrived: new(g.arrivals)}, nil
}

// hear is called with the station's lock held.
func (g *grant) hear(account uint64, t totals) {
	g.heard = account
	g.claims.hear(t)
}

// answer is called with the station's lock held. The reply is as long as the ping, and goes only to
// the address that the admitted caller gave and that the ping came from.
func (g *grant) answer(ping packet, size int, intact bool, stamp uint64, arrived time.Time, own calm) {
	st := g.station
	g.used = arrived
	g.claims.unclaimed++
	if intact {
		if g.arrivals.empty() {
			st.service.work.Go(func() { st.service.devices.Heard(st.key.port, g.far.Host) })
		}
		g.arrivals.add(ping.seq)
		g.routers.note(ping.flow, ping.routers)
		if ping.tells {
			g.hear(ping.account, ping.totals)
		}
	}
	if !st.hasRoom() {
		st.drops++
		return
	}
	wire := st.compose(packet{kind: kindReply, flow: ping.flow, token: g.token, seq: ping.seq, calm: own, damaged: !intact,
		earlier: g.earlier, hasEarlier: g.hasEarlier, held: time.Since(arrived),
		tells: true, account: st.account(), arrived: g.arrivals.before(ping.seq), routers: ping.routers}, size)
	d := departure{from: g, seq: ping.seq}
	if size <= smallSize {
		d.arrived, d.timed = stamp, st.stamps
	}
	if st.post(wire, &g.destination, ping.flow, d) {
		st.service.answered.Add(1)
	}
}

func (g *grant) left(d departure, c ibverbs.Completion) {
	switch {
	case c.Status == ibverbs.Flushed:
		g.station.drops++ // another packet's failure took this one with it
	case c.Status == ibverbs.Success && d.timed:
		g.earlier, g.hasEarlier = holdTime{d.seq, g.station.between(d.arrived, c.Stamp)}, true
	}
}

// review ends the grants whose port has changed, or whose caller is no longer allowed.
func (s *Service) review() {
	for changed := s.devices.Changed(); ; {
		callers := false
		select {
		case <-s.life.Done():
			return
		case <-changed:
			changed = s.devices.Changed()
		case <-s.recheck:
			callers = true
		}
		s.mu.Lock()
		grants := maps.Clone(s.grants)
		s.mu.Unlock()
		for key, g := range grants {
			select {
			case <-g.ready:
			default:
				continue // it has only just been admitted
			}
			if g.err == nil && (!s.stillBound(s.life, g.binding) || (callers && !s.env.Allow.Caller(s.life, key.caller, g.names))) {
				g.revoke()
			}
		}
	}
}
