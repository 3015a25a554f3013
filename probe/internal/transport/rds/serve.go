package rds

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// arrivals is the timed part of a stream, at its receiver.
type arrivals struct {
	start, last time.Time
	step        uint64 // between two credits; 0 before the start
	count       uint64
}

// serve is the responder's whole test.
func (l *lane) serve(ctx context.Context) (tally session.Tally, err error) {
	if err := l.welcome(ctx); err != nil {
		return tally, err
	}
	var timed arrivals
	for err == nil {
		var e event
		switch e, err = l.next(ctx); {
		case err != nil:
		case e.kind == kindEnd:
			if timed.count > 0 {
				tally.Arrived = session.Flow{Messages: timed.count, Bytes: timed.count * uint64(l.size), Elapsed: timed.last.Sub(timed.start)}
			}
			l.socket.Finished()
			return tally, l.tell(ctx, 0, header{kindEnd, timed.count}, nil)
		case l.reads: // the adapter serves them
		case l.Spec.Test.Latency():
			if err = l.take(e, streamOut); err == nil {
				_, err = l.push(ctx, streamBack)
			}
		default:
			err = l.count(ctx, e, &timed)
		}
	}
	return tally, err
}

// welcome answers the greetings, and gives out the region that the test needs.
func (l *lane) welcome(ctx context.Context) error {
	if _, err := l.next(ctx); err != nil { // nothing but the token gets through before it
		return err
	}
	if err := l.tell(ctx, 0, header{kind: kindHello}, nil); err != nil {
		return err
	}
	e, err := l.next(ctx)
	switch l.cookie = e.Cookie; {
	case err != nil:
		return err
	case e.kind != kindPrepare:
		return outOfTurn()
	case l.Spec.Test == spec.WriteLat && l.cookie == 0:
		return failures.Malformed("region")
	}
	var region rdssock.Attachment
	if l.writes {
		region = &rdssock.Expose{Memory: l.sink}
	} else if l.reads {
		source := l.source.Slice(0, l.size)
		l.fill(source.Bytes, streamBack, 0)
		region = &rdssock.Expose{Memory: source}
	}
	return l.tell(ctx, 0, header{kind: kindPrepare}, region)
}

func (l *lane) count(ctx context.Context, e event, timed *arrivals) error {
	if e.kind == kindStart {
		if timed.step != 0 || e.value == 0 {
			return outOfTurn()
		}
		// No payload can be under way yet, so however they are batched, the rate is never overstated.
		timed.step, timed.start = e.value, time.Now()
		return l.tell(ctx, 0, header{kind: kindStart}, nil)
	}
	if err := l.take(e, streamOut); err != nil || timed.step == 0 {
		return err
	}
	timed.count, timed.last = timed.count+1, time.Now()
	if timed.count%timed.step != 0 {
		return nil
	}
	return l.tell(ctx, 0, header{kindCredit, timed.count}, nil)
}
