package cli

import (
	"cmp"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// check names a row that is no probe's result, and tells of a shortfall against --expect-rails, or of a port that --device all did not reach.
type check string

const (
	checkLocalRails check = "local_rails"
	checkPeerRails  check = "peer_rails"
)

// row is one line of the output.
type row struct {
	spec.Result
	check check
	// legs is set by --trace.
	legs []tracedLeg
}

// series is the rows from one port to one target, by rising size. It is never empty.
type series []row

// verdict orders outcomes from best to worst.
type verdict int

const (
	passed verdict = iota
	unjudged
	untested
	faulty
)

func (r row) verdict() verdict {
	switch {
	case r.FabricFault():
		return faulty
	case r.Failure != nil:
		return untested
	case r.Unjudged != "":
		return unjudged
	}
	return passed
}

// localPort is the port that the probe used, or else the one that it was asked to use.
func localPort(r spec.Result) spec.PortID {
	if r.Route.Device != "" {
		return spec.PortID{Device: r.Route.Device, Number: r.Route.Port}
	}
	return spec.PortID{Device: r.Spec.Device.Value, Number: r.Spec.Port.Value}
}

// size is the payload that the probe used, or else the one that it was asked to use.
func (r row) size() spec.Size { return cmp.Or(r.Size, r.Spec.Size.Value) }

func (s series) verdict() (worst verdict) {
	for _, r := range s {
		worst = max(worst, r.verdict())
	}
	return worst
}

// worstFirst orders by verdict, then by the figures at the largest size: none at all, most loss,
// least bandwidth, longest round trip. A shortfall of rails comes first, as it explains the rest.
func worstFirst(all []series) []series {
	badness := func(s series) []float64 {
		last := s[len(s)-1]
		var shortfall, unmeasured, loss, slowness float64
		if last.check != "" {
			shortfall = 1
		}
		if last.Loss != nil {
			loss = last.Loss.Ratio()
		}
		switch {
		case last.Throughput != nil && !last.Spec.Test.Latency():
			slowness = -last.Throughput.BytesPerSecond
		case last.RTT != nil:
			slowness = last.RTT.Quantile(0.5).Seconds()
		default:
			unmeasured = 1
		}
		return []float64{float64(s.verdict()), shortfall, unmeasured, loss, slowness}
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b series) int { return slices.Compare(badness(b), badness(a)) })
}

func exitCode(all []series) int {
	switch slices.Concat(all...).verdict() {
	case passed:
		return ExitPassed
	case faulty:
		return ExitFault
	}
	return ExitUntested
}
