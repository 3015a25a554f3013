package mesh

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// countersInterval is how often each port's load and errors are read. On some adapters that takes four firmware commands.
const countersInterval = 2 * time.Second

// keepJudging has the monitor draw its conclusions each second, and passes accounts between it and the peers.
func (m *Mesh) keepJudging(ctx context.Context) {
	gossip := m.agent.Gossip()
	for sleep(ctx, fabric.UntilNextJudgement(time.Now())) {
		if gossip != nil {
			m.monitor.Hear(gossip.Hearsay(), time.Now())
		}
		judgement := m.monitor.Judge(time.Now())
		if gossip != nil {
			gossip.Tell(judgement.Accounts)
		}
		for _, v := range judgement.Changed {
			m.logVerdict(v)
		}
		m.progress.judgements.Add(1)
	}
}

func (m *Mesh) logVerdict(v fabric.PortVerdict) {
	logger := m.logger.With("port", v.ID().String())
	if v.Cause == "" {
		logger.Info("A port is no longer at fault")
		return
	}
	logger = logger.With("cause", v.Cause, "direction", v.Direction)
	if v.LossRatio > 0 {
		logger = logger.With("loss_ratio", float32(v.LossRatio))
	}
	if v.SharedWith != nil {
		logger.Warn("A port or its only peer is at fault", "peer", v.SharedWith.String())
		return
	}
	logger.Warn("A port is at fault")
}

// keepReading gives the monitor the counters of the active ports. A device that hangs delays it once, and no verdict.
func (m *Mesh) keepReading(ctx context.Context) {
	for m.options.Inventory != nil && sleep(ctx, countersInterval) {
		m.mu.Lock()
		ports := m.ports.ports
		m.mu.Unlock()
		for _, port := range ports {
			if port.Active() {
				reading := fabric.Reading(m.options.Inventory.Counters(ctx, port.PortID))
				m.monitor.Read(port.PortID, reading, time.Now())
			}
		}
	}
}

// sleep reports whether the time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
