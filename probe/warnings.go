package probe

import (
	"fmt"
	"math"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// warnings says what is plainly bad, or not shown, about a result that has passed its thresholds.
func warnings(r *spec.Result) (found []string) {
	if !r.Success() {
		return nil
	}
	for _, text := range []string{lowBandwidth(r), fewPings(r)} {
		if text != "" {
			found = append(found, text)
		}
	}
	return found
}

// lowBandwidth spares a test that could not fill a sound link either: one of small messages, few in flight, or a set pace.
func lowBandwidth(r *spec.Result) string {
	const (
		farUnder   = 0.5
		fillingAll = 64 * spec.KiB
		enoughDeep = 8
	)
	s, link := r.Spec, r.Route.LinkRate
	heldBack := r.Size < fillingAll || s.Depth.Or(enoughDeep) < enoughDeep || s.StaticRate.Set || s.Verify.Value
	if r.Throughput == nil || !s.Test.Bandwidth() || !s.Transport.IsVerbs() || s.MinBandwidth.Set || heldBack {
		return ""
	}
	if r.Route.BondLinks > 1 {
		link = min(link, float64(s.QPs.Or(1))*r.Route.QPRate)
	}
	if s.Bidirectional.Value {
		link *= 2
	}
	if r.Throughput.BytesPerSecond >= farUnder*link {
		return ""
	}
	return fmt.Sprintf("The bandwidth is only %.2g%% of the link's rate. Check the PCIe width of both ports, and whether other traffic shares the path. "+
		"To make this a failure, set min_bandwidth.", 100*r.Throughput.BytesPerSecond/link)
}

// fewPings holds where a path that loses as much as max_loss allows would often lose none of them.
func fewPings(r *spec.Result) string {
	limit := r.Spec.MaxLoss.Or(spec.DefaultPingLoss)
	if r.Pings == nil || r.Loss == nil || limit <= 0 || float64(r.Loss.Sent)*limit >= 1 {
		return ""
	}
	return fmt.Sprintf("Too few pings were sent to judge max_loss of %s: %d, and it takes at least %.0f. Raise iterations.",
		spec.Rate{Share: limit}, r.Loss.Sent, math.Ceil(1/limit))
}
