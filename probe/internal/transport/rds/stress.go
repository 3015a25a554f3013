package rds

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// load is what the tasks at one end of a stress test share.
type load struct {
	meter
	bounds
	// begin takes the first reading, when the first task starts to send.
	begin   func() reading
	claimed atomic.Uint64
}

func newLoad(w *work) *load {
	l := &load{bounds: w.timed()}
	l.begin = sync.OnceValue(l.read)
	return l
}

// claim reports whether one more request may be sent. Once it has refused, it always does.
func (l *load) claim() bool { return l.allow(l.claimed.Add(1)-1, l.begin().at) }

func (in *initiator) stress(ctx context.Context) (outcome session.Outcome, err error) {
	for _, h := range []header{{kindHello, in.Token}, {kind: kindPrepare}} {
		err := in.each(ctx, func(ctx context.Context, _ int, c *channel) error {
			_, err := c.ask(ctx, h, nil)
			return err
		})
		if err != nil {
			return outcome, err
		}
	}
	l := newLoad(&in.work)
	first := l.begin()
	stop := in.reportProgress(l, first)
	err = in.each(ctx, func(ctx context.Context, _ int, c *channel) error { return newTask(c, l).run(ctx) })
	last := l.read()
	if stop(); err != nil {
		return outcome, err
	}

	whole, totals := last.since(first, &in.work), in.totals()
	whole.Rates.MessagesSent, whole.Rates.MessagesReceived, whole.Rates.Congestions = totals.sent, totals.received, totals.congestions
	outcome.RTT, outcome.Stress, outcome.CPU = l.samples.RoundTrips(), &whole.Rates, &whole.CPU
	// Both ends have taken leave, so all that this end sent has arrived too.
	outcome.Arrived = session.Flow{Messages: last.requestsSent + last.requestsReceived + last.acksSent + last.acksReceived,
		Bytes: last.messageBytes(&in.work) + last.rdmaIn + last.rdmaOut, Elapsed: whole.Elapsed}
	return outcome, nil
}

func (in *initiator) reportProgress(l *load, first reading) (stop func()) {
	if in.Progress == nil {
		return func() {}
	}
	var reporting sync.WaitGroup
	done := make(chan struct{})
	reporting.Go(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for before := first; ; {
			select {
			case <-done:
				return
			case <-ticker.C:
			}
			now := l.read()
			second := now.since(before, &in.work)
			second.Elapsed, before = now.at.Sub(first.at), now
			in.Progress(second)
		}
	})
	return func() {
		close(done)
		reporting.Wait()
	}
}

func (r *responder) stress(ctx context.Context) (tally session.Tally, err error) {
	l := newLoad(&r.work)
	err = r.each(ctx, func(ctx context.Context, _ int, c *channel) error { return newTask(c, l).run(ctx) })
	if err == nil {
		first := l.begin()
		tally.CPU = new(l.read().since(first, &r.work).CPU)
	}
	return tally, err
}

// requestKind returns what the request with that sequence number asks the peer to do.
func (w *work) requestKind(sequence uint64) kind {
	switch mode := w.Spec.RDMAMode.Or(spec.RDMAReadWrite); {
	case w.rdmaSize == 0:
		return kindRequest
	case mode == spec.RDMARead, mode == spec.RDMAReadWrite && sequence%2 == 0:
		return kindRequestRead
	}
	return kindRequestWrite
}
