//go:build cgo

package udping

import (
	"context"
	"net/http"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/pings"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	trialFlows = 4
	trialPings = 2 * trialFlows // each flow at both sizes
	// trialTime is how long a trial waits for a reply. The call that ends it then tells of a ping whose reply is slow.
	trialTime = 300 * time.Millisecond
)

// Try is a [device.Trier]. It stops at the first reply. A ping that arrives without one still shows that the two ports share a network.
func (s *Service) Try(ctx context.Context, target spec.Target, probe spec.Spec, binding device.Binding) (arrived bool, err error) {
	peer, err := s.client.Resolve(ctx, target)
	if err != nil {
		return false, err
	}
	asked := spec.Spec{Test: spec.Ping, Transport: spec.UD}
	asked.DSCP, asked.ServiceLevel, asked.Flows = probe.DSCP, probe.ServiceLevel, spec.Some(trialFlows)
	l, err := s.openLine(ctx, peer, binding, asked, spacing, &pings.Window{Whole: true}, &spec.Result{})
	if err != nil {
		return false, err
	}
	defer l.close()
	st := l.station
	st.mu.Lock()
	own, theirs := st.calm(), l.ledger.peer
	st.mu.Unlock()

	answered := func() bool {
		st.catchUp()
		st.mu.Lock()
		defer st.mu.Unlock()
		return l.answered
	}
	ticker := time.NewTicker(spacing)
	defer ticker.Stop()
	for tick := 0; tick < int(trialTime/spacing) && !answered() && ctx.Err() == nil && st.life.Err() == nil; tick++ {
		if tick < trialPings {
			st.mu.Lock()
			l.ping(st.calm())
			st.mu.Unlock()
		}
		<-ticker.C
	}

	reply, err := l.call(ctx, http.MethodDelete)
	if answered() || (err == nil && reply.Arrived != nil && !reply.Arrived.empty()) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if reply.Token != l.token || reply.Calm.Epoch != theirs.Epoch || st.calm().Epoch != own.Epoch || st.life.Err() != nil {
		return false, admit.Busy(0, "A host stalled or restarted while the exporter was finding out which ports reach each other.")
	}
	return false, nil
}
