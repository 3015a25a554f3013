package rdsping

import (
	"context"
	"errors"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	reportEvery = time.Second
	// lookAgain is how long a pair may fail before its path is chosen anew. It is also the wait for a
	// target's first reply, so a retired host costs one ping in that time.
	lookAgain = 30 * time.Second
	// silentRun lost pings in a row make a pair silent. RDS loses nothing while it has a connection.
	silentRun = 2
)

// Finder learns where a peer takes RDS, and its own name, if its exporter answers.
type Finder func(context.Context) (peer rdspath.Peer, name string, err error)

// pair is a continuous ping.
type pair struct {
	line
	blank    spec.Result
	interval time.Duration
	report   func(spec.Result)

	peer       rdspath.Peer
	chosenAt   uint64 // the count of changes when the peer was found
	answered   bool   // on this route, ever
	told       bool   // that it never has
	lostRun    int
	reportedAt time.Time
}

// Continue pings until ctx ends. Its reports are blank with the findings filled in, about once a second
// or once an interval. A target that has never answered gets one report, which is no verdict.
func (p *Pinger) Continue(ctx context.Context, blank spec.Result, find Finder, interval time.Duration, report func(spec.Result)) {
	defer p.Stalls.Start()()
	c := &pair{line: line{Pinger: p}, blank: blank, interval: interval, report: report}
	defer c.hangUp()
	for ctx.Err() == nil {
		next := time.Now().Add(max(interval, reportEvery))
		err := c.choose(ctx, find)
		if err == nil && !c.answered {
			err = c.greet(ctx)
		}
		if err == nil {
			err = c.keepUp(ctx)
		}
		if err != nil && ctx.Err() == nil {
			c.hangUp()
			c.fail(err)
			sleepUntil(ctx, next)
		}
	}
}

func (c *pair) choose(ctx context.Context, find Finder) error {
	if err := c.Host.Ready(c.blank.Spec); err != nil {
		return err
	}
	c.chosenAt = c.changes.Load()
	peer, name, err := find(ctx)
	if err != nil {
		return err
	}
	if name == "" {
		peer.Advertised = c.peer.Advertised // its exporter is away, and its addresses are not
	} else {
		c.blank.Peer = name
	}
	c.peer = peer
	route, err := c.Host.Choose(c.blank.Spec, peer)
	switch {
	case err != nil && !c.answered:
		c.route = route
		return err
	case err != nil: // the pair keeps the addresses that it is known by
		return err
	case route != c.route:
		c.hangUp()
		c.window.Forget()
		c.route, c.answered, c.told, c.lostRun = route, false, false, 0
	}
	c.calm = c.WatchPort(ctx, route.Local)
	return nil
}

// greet waits for a target's first replies.
func (c *pair) greet(ctx context.Context) error {
	err := c.connect(ctx, session.Silence)
	if errors.Is(err, errSilent) {
		c.fail(c.noAnswer())
		err = c.connect(ctx, lookAgain)
	}
	if errors.Is(err, errSilent) {
		return c.noAnswer()
	}
	c.answered = err == nil
	return err
}

// keepUp pings until it cannot, or until the pair has been silent for so long that it may have moved.
func (c *pair) keepUp(ctx context.Context) error {
	for heard := time.Now(); c.lostRun == 0 || time.Since(heard) < lookAgain; {
		if c.changes.Load() != c.chosenAt {
			break
		}
		next := time.Now().Add(c.interval)
		if c.calm().Heavy {
			if sleepUntil(ctx, time.Now().Add(min(c.interval, reportEvery))) {
				continue
			}
			break
		}
		lost, err := c.ping(ctx)
		switch {
		case err != nil && failures.From(err).Reason == spec.NoAnswer:
			// Earlier pings still wait on the connection. No more is sent or counted until they are answered.
			c.lostRun, next = max(c.lostRun, silentRun), time.Now().Add(max(c.interval, reportEvery))
			r := c.result()
			if !c.window.Report(&r) {
				r.Pings = &spec.Pings{}
			}
			r.Failure = failures.From(err)
			c.report(r)
		case err != nil:
			return err
		case lost:
			c.lostRun++
		case c.replies > 0:
			c.lostRun, heard = 0, time.Now()
		}
		c.conclude()
		if !sleepUntil(ctx, next) {
			break
		}
	}
	return ctx.Err()
}

// conclude reports the pings that have settled, if it is time.
func (c *pair) conclude() {
	// Half an interval early, so that jitter does not make it skip a turn.
	if time.Since(c.reportedAt) < reportEvery-c.interval/2 {
		return
	}
	if r := c.result(); c.window.Report(&r) {
		if c.lostRun >= silentRun {
			r.Failure = c.noAnswer()
		}
		c.reportedAt = time.Now()
		c.report(r)
	}
}

// fail reports why no ping can be sent. The fabric is not blamed for a target that has never answered.
func (c *pair) fail(err error) {
	r := c.result()
	r.Failure = failures.From(err)
	if r.FabricFault() && !c.answered {
		if c.told {
			return
		}
		c.told = true
		r.Failure = spec.Fail(spec.AgentUnreachable, spec.SidePeer, "The target has never answered an RDS ping, so it has no verdict. %s", r.Failure.Advice)
	}
	c.report(r)
}

func (c *pair) result() spec.Result {
	r := c.blank
	r.Route, r.Start = c.route, time.Now()
	return r
}
