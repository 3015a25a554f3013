package mesh

import (
	"context"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/collector/pairs"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	pingStagger  = time.Second     // pings start within this time
	lightStagger = 3 * time.Second // and so does the first run of a light test
	firstRetry   = time.Second
	longestRetry = 2 * time.Minute
)

// pair is one module's probe of one peer from one port.
type pair struct {
	key    pairKey
	state  *fabric.Pair
	series *pairs.Pair
	wake   chan struct{}

	// The mesh's mu guards the rest.
	job  job
	stop context.CancelFunc
}

func (m *Mesh) run(ctx context.Context, p *pair, j job) {
	request := probe.Request{Target: p.key.target, Spec: j.spec, Origin: probe.FromSchedule}
	report := func(r spec.Result) { m.record(ctx, p, r) }
	if j.spec.Test != spec.Ping {
		repeat(ctx, j, p.wake, func() bool {
			// A probe grows a deep stack, which this goroutine would keep for the whole interval.
			again := make(chan bool)
			go func() {
				r := m.agent.Run(ctx, request)
				report(r)
				again <- worthRetrying(r)
			}()
			return <-again
		})
		return
	}
	var flows *paths.Pair
	defer func() { m.paths.Close(flows) }()
	request.WithLine = func(_ context.Context, line paths.Line) {
		m.paths.Close(flows)
		flows = m.paths.Open(line)
	}
	reportPings := func(r spec.Result) {
		m.paths.Observe(flows, r.Pings, time.Now())
		report(r)
	}
	// Ping returns before its context ends only if the agent is closing.
	for wait := rand.N(pingStagger); ; wait = firstRetry {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			m.agent.Ping(ctx, request, j.interval, reportPings)
		}
	}
}

// repeat runs a test once in each interval, at a random phase, so that neither a host's pairs nor a
// fleet that started together run in step. A run that overruns skips its turns, and never catches up.
func repeat(ctx context.Context, j job, wake <-chan struct{}, run func() (again bool)) {
	soon := func() time.Time { return time.Now().Add(rand.N(min(lightStagger, j.interval))) }
	turn := time.Now().Add(rand.N(j.interval))
	next, retry := turn, firstRetry
	if !j.spec.Heavy() {
		next = soon()
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
			next, retry = earlier(next, soon()), firstRetry
			continue
		case <-time.After(time.Until(next)):
		}
		if ctx.Err() != nil {
			return
		}
		start := time.Now()
		again := run()
		// A run out of turn takes the place of a turn that is less than half an interval away.
		if passed := max(time.Since(turn), start.Add(j.interval/2).Sub(turn)); passed >= 0 {
			turn = turn.Add((passed/j.interval + 1) * j.interval)
		}
		next = turn
		if !again {
			retry = firstRetry
			continue
		}
		next = earlier(turn, time.Now().Add(retry+rand.N(retry/4)))
		retry = min(2*retry, longestRetry)
	}
}

// worthRetrying is true of a run that tested nothing. A port that is down counts: asking again sends
// nothing on the fabric, and the verdict should not outlast the repair by a whole interval.
func worthRetrying(r spec.Result) bool {
	return r.Failure != nil && (!r.FabricFault() || r.Failure.Reason == spec.PortDown)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// record drops the result of a cancelled run, which says nothing about the fabric.
func (m *Mesh) record(ctx context.Context, p *pair, r spec.Result) {
	m.mu.Lock()
	if ctx.Err() != nil {
		m.mu.Unlock()
		return
	}
	m.progress.results.Add(1)
	change := m.monitor.Observe(p.state, &r, time.Now())
	if change.Counted {
		p.series.Sample(r.RTT)
	}
	target := p.key.target
	if change.Changed && m.misses.note(p.key, p.job.spec, change, time.Now()) {
		m.poke()
	}
	if r.Peer != "" && m.names[target] != r.Peer {
		m.names[target] = r.Peer
		if strings.EqualFold(r.Peer, m.options.Name) {
			m.runners.Go(func() { m.checkAlias(ctx, target) })
		}
	}
	m.mu.Unlock()
	if change.Changed {
		m.logChange(p.key, change)
	}
}

// logChange logs a pair when its state or reason changes, and not at each result.
func (m *Mesh) logChange(key pairKey, change fabric.Transition) {
	logger := m.logger.With("module", key.module, "peer", change.Peer)
	if key.port.Device != "" {
		logger = logger.With("port", key.port.String())
	}
	if key.transport == spec.RDSSocket {
		logger = logger.With("tos", key.tos)
	}
	if key.source.IsValid() {
		logger = logger.With("source", key.source)
	}
	switch f := change.Failure; {
	case change.To == fabric.Failing:
		logger.Warn("A pair is failing", "reason", f.Reason, "side", f.Side, "advice", f.Advice)
	case change.To == fabric.Untested:
		logger.Info("A pair cannot be tested", "reason", f.Reason, "side", f.Side, "advice", f.Advice)
	case change.To == fabric.Gone:
		logger.Warn("A peer no longer has a port that was passing", "advice", f.Advice)
	case change.To == fabric.Skipped && f.Cause == spec.NotInFabric:
		logger.Debug("A port is left out", "advice", f.Advice)
	case change.To == fabric.Skipped:
		logger.Info("A peer is skipped, because it lacks the rail", "advice", f.Advice)
	case change.To == fabric.Passing && change.From != fabric.Waiting:
		logger.Info("A pair is passing")
	}
}
