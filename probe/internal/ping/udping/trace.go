//go:build cgo

package udping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/traceroute"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// tracePath follows a grant's path, and takes POST. The responder traces the replies of one flow.
const tracePath = "/trace"

// traceTimeout bounds a trace with its wait for the port's turn. It is under the shortest lease.
const traceTimeout = 20 * time.Second

type traceRequest struct {
	Flow int `json:"flow"`
	// Routers is what the flow's replies have crossed, as the pinger has seen.
	Routers routerCount `json:"routers,omitempty"`
	// Blind asks for a trace even where no packet has shown how many routers there are.
	Blind bool `json:"blind,omitempty"`
}

// turns spaces out one port's traces: its own, and those that peers ask for.
type turns struct {
	pace *rate.Limiter
	// running is held for a trace. Two may need the same UDP port.
	running sync.Mutex
}

func (s *Service) turnsOf(port spec.PortID) *turns {
	limit := rate.Every(s.policy().Paths.Pace())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turns[port] == nil {
		s.turns[port] = &turns{pace: rate.NewLimiter(limit, 1)}
	}
	s.turns[port].pace.SetLimit(limit)
	return s.turns[port]
}

// trace follows one flow of the packets that a station sends to a destination. It can therefore go nowhere else than they do.
func (s *station) trace(ctx context.Context, b device.Binding, to *destination, r traceRequest) paths.Trace {
	if b.From.GID.Type != spec.GIDRoCEv2 || b.To.GID.Addr.IsLinkLocalUnicast() || r.Routers == noRouter {
		return paths.Trace{Untraced: paths.NotRouted}
	}
	source, known := b.Limits.UDPSource(to.first.FlowLabel+uint32(r.Flow), s.senderNumbers[r.Flow%senders])
	switch {
	case !known:
		return paths.Trace{Untraced: paths.UnknownPort}
	case r.Routers == unknownRouters && !r.Blind:
		return paths.Trace{}
	}
	t := s.service.turnsOf(s.key.port)
	if t.pace.Wait(ctx) != nil {
		return paths.Trace{}
	}
	t.running.Lock()
	defer t.running.Unlock()
	path, err := traceroute.Run(ctx, traceroute.Flow{
		From: netip.AddrPortFrom(b.From.GID.Addr, source.Port), To: b.To.GID.Addr,
		TrafficClass: to.first.TrafficClass, FlowLabel: source.FlowLabel, QP: to.qp, Routers: r.Routers.number(),
	})
	switch {
	case ctx.Err() != nil || errors.Is(err, unix.EADDRINUSE):
		return paths.Trace{}
	case err != nil:
		s.service.env.Logger.Debug("A trace failed", "port", s.key.port.String(), "err", err)
		return paths.Trace{Untraced: paths.Failed}
	case path == "":
		return paths.Trace{Untraced: paths.NoAnswer}
	}
	return paths.Trace{Path: path}
}

func (s *Service) routeTraces(routes *control.Server) {
	control.Handle(routes, http.MethodPost, pingsPath+"{id}"+tracePath, func(ctx context.Context, call control.Call, r traceRequest) (paths.Trace, error) {
		if !s.policy().Paths.Trace {
			return paths.Trace{Untraced: paths.PeerOff}, nil
		}
		s.mu.Lock()
		g := s.grants[grantKey{call.Remote, call.ID}]
		s.mu.Unlock()
		// One at a time, so that no caller takes all of the port's turns.
		if g == nil || !g.tracing.TryLock() {
			return paths.Trace{}, nil
		}
		defer g.tracing.Unlock()
		return g.trace(ctx, r)
	})
}

func (g *grant) trace(ctx context.Context, r traceRequest) (paths.Trace, error) {
	select {
	case <-g.ready:
	default:
		return paths.Trace{}, nil
	}
	if g.err != nil {
		return paths.Trace{}, g.err
	}
	g.station.mu.Lock()
	g.used = time.Now()
	flows, inbound, pinged := len(g.handles), g.routers.most(), !g.arrivals.empty()
	g.station.mu.Unlock()
	if r.Flow < 0 || r.Flow >= flows || r.Routers.number() > paths.MostHops {
		return paths.Trace{}, failures.Malformed("request")
	}
	// As with a reply, nothing goes to the address that the caller gave before a ping has come from there.
	switch {
	case !pinged && r.Blind:
		return paths.Trace{Untraced: paths.NoPing}, nil
	case !pinged:
		return paths.Trace{}, nil
	}
	r.Routers = cmp.Or(r.Routers, inbound)
	ctx, cancel := context.WithTimeout(ctx, traceTimeout)
	defer cancel()
	return g.station.trace(ctx, g.binding, &g.destination, r), nil
}

// Ends is part of [paths.Line].
func (l *line) Ends() paths.Ends {
	e := paths.Ends{PortID: l.binding.From.PortID, Peer: l.far, Flows: l.ledger.flows, Directed: l.ledger.window.Directed}
	if b := l.binding; b.Port.LinkLayer == spec.InfiniBand {
		gid := b.From.GID.Addr.As16()
		e.Flows, e.GUID, e.LID, e.PeerLID = 1, fmt.Sprintf("%#x", gid[8:]), b.From.LID, b.To.LID
	}
	return e
}

// Trace is part of [paths.Line]. Only the peer can trace the replies.
func (l *line) Trace(ctx context.Context, leg paths.Leg) paths.Trace {
	if l.binding.Port.LinkLayer == spec.InfiniBand {
		return paths.Trace{Untraced: paths.NoTable}
	}
	ctx, cancel := context.WithTimeout(ctx, traceTimeout)
	defer cancel()
	r := traceRequest{Flow: leg.Flow(), Blind: !l.lasting}
	l.station.mu.Lock()
	out, back := l.routersOut.of(r.Flow), l.routersBack.of(r.Flow)
	l.station.mu.Unlock()
	if !leg.IsBack() {
		r.Routers = cmp.Or(out, back)
		return l.station.trace(ctx, l.binding, &l.destination, r)
	}
	if !l.ledger.window.Directed {
		return paths.Trace{Untraced: paths.OldPeer}
	}
	r.Routers = back
	return l.askForTrace(ctx, r)
}

// askForTrace has a peer of its own, because the line's is not safe for concurrent use.
func (l *line) askForTrace(ctx context.Context, r traceRequest) paths.Trace {
	if r.Routers == noRouter {
		return paths.Trace{Untraced: paths.NotRouted}
	}
	peer, err := l.station.service.client.Resolve(ctx, l.target)
	if err != nil {
		return paths.Trace{}
	}
	t, err := control.Do[paths.Trace](ctx, peer, http.MethodPost, l.path+tracePath, r)
	switch {
	case err != nil:
		return paths.Trace{}
	case !t.Path.Valid() || (t.Untraced != "" && t.Untraced.Explain() == ""):
		return paths.Trace{Untraced: paths.Failed}
	}
	return t
}

// routerCounts has the latest count of each flow.
type routerCounts [64]routerCount

func (c *routerCounts) note(flow int, count routerCount) {
	if flow < len(c) && count.number() <= paths.MostHops {
		c[flow] = count
	}
}

// of goes by the other flows for one that has never got through.
func (c *routerCounts) of(flow int) routerCount { return cmp.Or(c[flow], c.most()) }

func (c *routerCounts) most() routerCount { return slices.Max(c[:]) }

// routersBefore works out how many routers a packet has crossed from what is left of its hop limit.
func routersBefore(b *device.Binding, header []byte) routerCount {
	if b.From.GID.Type != spec.GIDRoCEv2 {
		return unknownRouters
	}
	left := ibverbs.HopLimitIn(header, b.From.GID.Addr)
	// The sender's kernel or firmware may have put its own default in place of the limit that was asked for.
	for _, start := range [...]int{64, 128, 255} {
		if crossed := start - left; crossed >= 0 && crossed <= paths.MostHops {
			return noRouter + routerCount(crossed)
		}
	}
	return unknownRouters
}
