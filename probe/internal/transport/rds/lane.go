package rds

import (
	"context"
	"fmt"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// lane is one end of a latency or bandwidth test. It moves numbered payloads, as messages or by RDMA.
type lane struct {
	*channel
	// source is what leaves by RDMA, and sink is what arrives.
	source, sink rdssock.Memory
	cookie       rdssock.Cookie // the peer's region
	transfer     rdssock.Transfer
	// free holds the offsets in sink that no read is using. Completions come in no promised order.
	free []int
	// Payloads so far, warm-up included.
	posted, arrived uint64
}

func newLane(c *channel) *lane {
	l := &lane{channel: c}
	if c.usesRDMA() {
		bytes := c.slots() * c.size
		l.source, l.sink = c.region.Slice(0, bytes), c.region.Slice(len(c.region.Bytes)/2, bytes)
	}
	if c.reads {
		for i := range uint64(c.depth) {
			l.free = append(l.free, l.offset(i))
		}
	}
	return l
}

func (l *lane) offset(number uint64) int { return int(number%uint64(l.slots())) * l.size }

// push moves the next payload, and returns when the call that queued it began.
func (l *lane) push(ctx context.Context, s stream) (time.Time, error) {
	at, message := l.offset(l.posted), l.controlMessage(header{kindTransfer, l.posted})
	var transfer rdssock.Attachment = &l.transfer
	switch {
	case l.writes:
		l.transfer = rdssock.Transfer{Cookie: l.cookie, Offset: at, Local: l.source.Slice(at, l.size), Write: true}
		l.fill(l.transfer.Local.Bytes, s, l.posted)
	case l.reads:
		at, l.free = l.free[len(l.free)-1], l.free[:len(l.free)-1]
		// The peer's region never changes, so what an earlier read left must not pass for this one's.
		l.transfer = rdssock.Transfer{Cookie: l.cookie, Local: l.sink.Slice(at, l.size), Notify: true, Tag: uint64(at)}
		l.fill(l.transfer.Local.Bytes, streamRDMA, l.posted)
	default:
		message, transfer = l.out[:l.size], nil
		l.fill(message, s, l.posted)
	}
	began, err := l.send(ctx, 0, message, transfer)
	if err == nil {
		l.posted, l.traffic = l.posted+1, l.traffic+uint64(l.size)
	}
	return began, err
}

// take accepts the next payload that the peer pushed.
func (l *lane) take(e event, s stream) error {
	number := l.arrived
	l.arrived++
	switch {
	case e.kind == kindData:
		return l.check(l.in[:l.size], s, number)
	case l.writes && e.header == header{kindTransfer, number}:
		return l.check(l.sink.Slice(l.offset(number), l.size).Bytes, s, number)
	}
	return outOfTurn()
}

// complete waits until at least one read has ended, and returns when that was seen.
func (l *lane) complete(ctx context.Context) (time.Time, error) {
	for deadline := l.silence(); ; {
		e, err := l.receive(ctx, deadline)
		now := time.Now()
		switch {
		case err != nil:
			return now, err
		case e.Arrived:
			return now, outOfTurn()
		}
		for _, done := range e.Completions {
			l.arrived, l.free = l.arrived+1, append(l.free, int(done.Tag))
			if err := l.checkRead(ctx, l.sink.Slice(int(done.Tag), l.size).Bytes, streamBack, 0); err != nil {
				return now, err
			}
		}
		if len(e.Completions) > 0 {
			return now, nil
		}
	}
}

// run is the initiator's whole test.
func (l *lane) run(ctx context.Context, peerBuffer int) (outcome session.Outcome, err error) {
	if err := l.greet(ctx); err != nil {
		return outcome, err
	}
	streamed := uint64(0)
	switch {
	case l.Spec.Test.Latency():
		if _, err = l.exchange(ctx, l.warmUp()); err == nil {
			outcome.RTT, err = l.exchange(ctx, l.timed())
		}
	case l.reads:
		if _, err = l.pull(ctx, l.warmUp()); err == nil {
			outcome.Arrived, err = l.pull(ctx, l.timed())
		}
	default:
		var window int
		window, outcome.Notes = l.window(peerBuffer)
		streamed, err = l.stream(ctx, window)
	}
	if err != nil {
		return outcome, err
	}
	last, err := l.ask(ctx, header{kind: kindEnd}, nil)
	if err != nil {
		return outcome, err
	}
	l.socket.Finished()
	if last.value != streamed {
		return outcome, corrupt("The count of messages that arrived is %d, and %d were sent.", last.value, streamed)
	}
	return outcome, nil
}

func (l *lane) greet(ctx context.Context) error {
	if _, err := l.ask(ctx, header{kindHello, l.Token}, nil); err != nil {
		return err
	}
	var region rdssock.Attachment
	if l.Spec.Test == spec.WriteLat {
		region = &rdssock.Expose{Memory: l.sink}
	}
	e, err := l.ask(ctx, header{kind: kindPrepare}, region)
	if l.cookie = e.Cookie; err == nil && l.usesRDMA() && l.cookie == 0 {
		return failures.Malformed("region")
	}
	return err
}

// exchange times one round trip after another.
func (l *lane) exchange(ctx context.Context, b bounds) (*spec.RoundTrips, error) {
	var samples session.Sampler
	for start := time.Now(); b.allow(samples.Count(), start); {
		began, err := l.push(ctx, streamOut)
		if err != nil {
			return nil, err
		}
		var ended time.Time
		var e event
		if l.reads {
			ended, err = l.complete(ctx)
		} else if e, err = l.next(ctx); err == nil {
			ended = time.Now()
			err = l.take(e, streamBack)
		}
		if err != nil {
			return nil, err
		}
		samples.Add(ended.Sub(began))
	}
	return samples.RoundTrips(), nil
}

// pull keeps reads in flight, and times their completions.
func (l *lane) pull(ctx context.Context, b bounds) (flow session.Flow, err error) {
	first, start := l.posted, time.Now()
	for {
		more := b.allow(l.posted-first, start)
		switch {
		case more && l.posted-l.arrived < l.opening(l.depth, l.arrived-first, 0):
			_, err = l.push(ctx, streamOut)
		case l.arrived < l.posted:
			var now time.Time
			now, err = l.complete(ctx)
			flow.Elapsed = now.Sub(start)
		default:
			flow.Messages = l.arrived - first
			flow.Bytes = flow.Messages * uint64(l.size)
			return flow, nil
		}
		if err != nil {
			return flow, err
		}
	}
}

// opening returns how many payloads may be in flight once that many have arrived. A window that nobody
// asked for grows with what the path has delivered, so that a slow one drains in about the test's time.
func (l *lane) opening(window int, arrived uint64, least int) uint64 {
	if l.Spec.Depth.Set {
		return uint64(window)
	}
	return min(uint64(window), max(arrived, uint64(least), 2))
}

// window returns how many payloads a stream may have in flight. By default they fit in the receiver's
// buffer, which is then never congested.
func (l *lane) window(peerBuffer int) (int, []string) {
	each := l.largestMessage()
	if fit := max(l.socket.SendBuffer/each, 1); l.Spec.Depth.Set && fit < l.depth {
		return l.depth, []string{fmt.Sprintf("The send buffer holds only %d of the %d messages that depth allows. Raise socket_buffer and net.core.wmem_max.", fit, l.depth)}
	}
	if l.Spec.Depth.Set {
		return l.depth, nil
	}
	return max(min(l.depth, (peerBuffer-len(l.control))/each), 1), nil
}

// stream pushes payloads against the receiver's credits, and returns how many of them were timed.
func (l *lane) stream(ctx context.Context, window int) (uint64, error) {
	// Credits cost both ends as much as small payloads do, so they are few.
	const creditBytes = 256 << 10
	step := max(min(window/2, creditBytes/l.size), 1)
	if _, err := l.push(ctx, streamOut); err != nil {
		return 0, err
	}
	if _, err := l.ask(ctx, header{kindStart, uint64(step)}, nil); err != nil {
		return 0, err
	}
	var sent, credited uint64
	for start := time.Now(); l.timed().allow(sent, start); {
		if sent-credited < l.opening(window, credited, 2*step) {
			if _, err := l.push(ctx, streamOut); err != nil {
				return 0, err
			}
			sent++
			continue
		}
		e, err := l.next(ctx)
		if err != nil {
			return 0, err
		}
		if e.kind != kindCredit || e.value <= credited || e.value > sent {
			return 0, outOfTurn()
		}
		credited = e.value
	}
	return sent, nil
}
