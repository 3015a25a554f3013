package session

import (
	"context"
	"fmt"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// watchRetransmissions returns a function that warns of those which the port has counted since this call.
// RC repeats what is lost, so a lossy path passes its tests. The schedule and accept have pings for that, and spare the firmware these reads.
func (in *initiation) watchRetransmissions(ctx context.Context, port spec.PortID) (note func()) {
	if in.Retransmissions == nil || in.Spec.Transport != spec.RC || in.Scheduled || in.Acceptance {
		return func() {}
	}
	before := in.Retransmissions(ctx, port)
	return func() {
		if !before.Set {
			return
		}
		if after := in.Retransmissions(ctx, port); after.Set && after.Value > before.Value {
			const text = "The retransmissions of %s rose by %.0f during the test, so packets are being lost. That counts all programs on the port. " +
				"Run --test ping to measure the loss."
			in.result.Warnings = append(in.result.Warnings, fmt.Sprintf(text, port, after.Value-before.Value))
		}
	}
}
