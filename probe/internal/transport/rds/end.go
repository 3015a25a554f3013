package rds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// end is what both ends of a session hold: a channel for each task.
type end struct {
	work
	host     *rdspath.Host
	route    spec.Route
	channels []*channel
}

func openEnd(host *rdspath.Host, w work, route spec.Route) (*end, error) {
	e := &end{work: w, host: host, route: route}
	for range w.tasks {
		if err := e.addChannel(); err != nil {
			_ = e.Close()
			return nil, err
		}
	}
	return e, nil
}

func (e *end) addChannel() error {
	socket, err := e.host.Open(e.route, e.buffers())
	if err != nil {
		return err
	}
	c := &channel{work: &e.work, socket: socket, in: make([]byte, e.largestMessage()), out: make([]byte, e.largestMessage())}
	e.channels = append(e.channels, c)
	if bytes := e.regionBytes(); bytes > 0 {
		if c.region, err = e.host.Allocate(int(bytes)); err != nil {
			return spec.Fail(spec.Resources, spec.SideLocal, "There is no memory for RDMA buffers of %s (%v). Lower the size, depth or tasks.", spec.Size(bytes), err)
		}
	}
	return nil
}

// Close implements [session.Initiator] and [session.Responder].
func (e *end) Close() error {
	var sockets []*rdssock.Socket
	for _, c := range e.channels {
		sockets = append(sockets, c.socket)
		if c.region.Bytes != nil {
			e.host.Release(c.region)
		}
	}
	e.channels = nil
	rdssock.Close(sockets...)
	return nil
}

// each runs do for all channels at once, and ends the others at the first error.
func (e *end) each(ctx context.Context, do func(context.Context, int, *channel) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, c := range e.channels {
		group.Go(func() error { return do(ctx, i, c) })
	}
	return group.Wait()
}

// totals sums up the channels, once they have stopped.
func (e *end) totals() (sum channel) {
	for _, c := range e.channels {
		sum.sent, sum.received = sum.sent+c.sent, sum.received+c.received
		sum.congestions, sum.traffic = sum.congestions+c.congestions, sum.traffic+c.traffic
	}
	return sum
}

type initiator struct {
	*end
	peerBuffer int
}

func (in *initiator) Offer() json.RawMessage {
	return session.Encode(offer{From: in.route.Local, To: in.route.Remote, Transport: in.route.RDSTransport})
}

func (in *initiator) Connect(_ context.Context, raw json.RawMessage) (spec.Route, error) {
	a, err := session.Decode[answer](raw)
	if err != nil {
		return in.route, err
	}
	const firstPort = 2 // below are the kernel's own
	slices.Sort(a.Ports)
	if len(a.Ports) != in.tasks || a.Ports[0] < firstPort || len(slices.Compact(a.Ports)) != in.tasks || a.Buffer < 1 {
		return in.route, failures.Malformed("endpoint")
	}
	in.peerBuffer = a.Buffer
	for _, c := range in.channels {
		c.peers = a.Ports
	}
	return in.route, nil
}

func (in *initiator) Run(ctx context.Context) (outcome session.Outcome, err error) {
	if in.Spec.Test == spec.Stress {
		outcome, err = in.stress(ctx)
	} else {
		err = in.channels[0].socket.OnThread(func() (err error) {
			outcome, err = newLane(in.channels[0]).run(ctx, in.peerBuffer)
			return err
		})
	}
	totals := in.totals()
	if err != nil {
		return session.Outcome{Tally: session.Tally{Traffic: totals.traffic}}, explain(err, in.route, totals.received > 0)
	}
	if outcome.Traffic = totals.traffic; totals.congestions > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("Sends that waited for the peer's congested port: %d. "+
			"A larger socket_buffer or a smaller depth avoids that.", totals.congestions))
	}
	return outcome, nil
}

type responder struct {
	*end
}

func (r *responder) Answer() json.RawMessage {
	var a answer
	for _, c := range r.channels {
		a.Ports, a.Buffer = append(a.Ports, c.socket.Addr.Port()), c.socket.ReceiveBuffer
	}
	return session.Encode(a)
}

func (r *responder) Serve(ctx context.Context) (tally session.Tally, err error) {
	for _, c := range r.channels {
		c.patient = true
	}
	if r.Spec.Test == spec.Stress {
		tally, err = r.stress(ctx)
	} else {
		err = r.channels[0].socket.OnThread(func() (err error) {
			tally, err = newLane(r.channels[0]).serve(ctx)
			return err
		})
	}
	if err != nil && ctx.Err() == nil {
		// The initiator is not left waiting. If this cannot be sent, silence ends its test.
		for _, c := range r.channels {
			if len(c.peers) > 0 {
				_ = c.tell(ctx, 0, header{kind: kindAbort}, nil)
			}
		}
	}
	<-ctx.Done()
	if tally.Traffic = r.totals().traffic; err == nil || errors.Is(err, ctx.Err()) {
		return tally, nil
	}
	return tally, explain(err, r.route, true)
}
