package fabric

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Measure is what a sample was taken for.
type Measure string

// The measures.
const (
	OfLoss      Measure = "loss"
	OfIntegrity Measure = "integrity"
	OfBandwidth Measure = "bandwidth"
	OfLatency   Measure = "latency"
	// OfSchedule is the state of a daemon's own pair over a transport without ports, such as RDS.
	OfSchedule Measure = "schedule"
)

// measures is the order in which they are judged. A lossy port is also slow, and is named for its loss alone.
var measures = []Measure{OfLoss, OfIntegrity, OfBandwidth, OfLatency, OfSchedule}

// SampleKey names a sample among those of a set of hosts.
type SampleKey struct {
	Measure  Measure
	From, To Endpoint
}

func (k SampleKey) compare(other SampleKey) int {
	return cmp.Or(slices.Index(measures, k.Measure)-slices.Index(measures, other.Measure), k.From.Compare(other.From), k.To.Compare(other.To))
}

// Samples has the latest sample of each pair of ports. A pair that is tested again loses its earlier one.
type Samples map[SampleKey]*Sample

// Add keeps a sample.
func (all Samples) Add(m Measure, s *Sample) { all[SampleKey{m, s.From, s.To}] = s }

// Keys returns them in order.
func (all Samples) Keys() []SampleKey { return slices.SortedFunc(maps.Keys(all), SampleKey.compare) }

// Norms has what the other hosts reach, for each group of samples that can be compared.
type Norms map[normKey]float64

// normKey groups the ports that have one name on their hosts, and one rate.
type normKey struct {
	measure Measure
	port    spec.PortID
	rate    float64
}

// Norms takes the better quarter as the norm: among four hosts, one bad port spoils half of the pairs.
// It takes three hosts to have one.
func (all Samples) Norms() Norms {
	figures, hosts := map[normKey][]float64{}, map[normKey]map[string]bool{}
	for k, s := range all {
		key := normKey{k.Measure, k.From.PortID(), s.LinkRate}
		switch {
		case k.Measure == OfBandwidth && s.Stream != nil:
			figures[key] = append(figures[key], s.Stream.Bandwidth)
		case k.Measure == OfLatency && s.ShortestRTT > 0:
			figures[key] = append(figures[key], s.ShortestRTT)
		default:
			continue
		}
		if hosts[key] == nil {
			hosts[key] = map[string]bool{}
		}
		hosts[key][k.From.Host], hosts[key][k.To.Host] = true, true
	}
	norms := Norms{}
	for key, list := range figures {
		if len(hosts[key]) < 3 {
			continue
		}
		slices.Sort(list)
		if key.measure == OfBandwidth {
			slices.Reverse(list)
		}
		norms[key] = list[len(list)/4]
	}
	return norms
}

func (n Norms) of(m Measure, s *Sample) float64 { return n[normKey{m, s.From.PortID(), s.LinkRate}] }

// clearlySlower is the share of a bandwidth under which another differs from it by more than noise.
const clearlySlower = 0.85

// LeastBandwidth returns what a sample must reach to keep up with the other hosts, or 0 without a norm.
func (n Norms) LeastBandwidth(s *Sample) float64 {
	if s.LinkRate == 0 { // a software device, whose bandwidth is that of its processors
		return n.of(OfBandwidth, s) / 3
	}
	return n.of(OfBandwidth, s) * clearlySlower
}

// Fault returns what is wrong with a sample that is not of loss, or the zero Fault. Its direction is as From sees it.
func (n Norms) Fault(m Measure, s *Sample) Fault {
	usual := n.of(m, s)
	switch {
	case !s.Tested():
		return Fault{}
	case m == OfBandwidth && s.Stream != nil && (s.Failure != nil || s.Stream.Bandwidth < n.LeastBandwidth(s)):
		return Fault{Cause: LowBandwidth, Direction: Out, Bandwidth: s.Stream.Bandwidth, PeersBandwidth: usual, Rate: s.LinkRate}
	case s.Failure != nil:
		return failureFault(m, s.Failure)
	case m == OfLatency && usual > 0 && slowRTT(s.ShortestRTT, usual, s.LinkRate > 0, 1):
		return Fault{Cause: Latency, Direction: Unknown, RTT: s.ShortestRTT, PeersRTT: usual}
	}
	return Fault{}
}

// failureFault keeps the cause NoAnswer for what pings can show: a stream may fail while every ping passes.
func failureFault(m Measure, f *spec.Failure) Fault {
	fault := Fault{Cause: Failed, Direction: Unknown, Reason: f.Reason}
	switch {
	case f.Reason == spec.Corrupt:
		fault.Cause = Corrupt
	case (m == OfLoss || m == OfSchedule) && (f.Reason == spec.NoAnswer || f.Reason == spec.NoPath):
		fault.Cause = NoAnswer
	case f.Cause == spec.OverMaxLoss:
		fault.Cause = Loss
	}
	return fault
}

// lossFault classifies some bursts of pings, or returns the zero Fault where they lose less than least.
func lossFault(t *Tally, least float64) Fault {
	all := t.exchanges()
	f := Fault{Cause: Loss, Direction: t.direction(assumedLoss), LossRatio: t.worse().Ratio()}
	switch {
	case all.Lost == 0 || all.Ratio() < max(least, lightLoss):
		return Fault{}
	case all.Lost == all.Sent:
		f.Cause = NoAnswer
	case t.onlyFullLost():
		f.Cause = MTU
	}
	return f
}

// beyondChance reports whether more exchanges were lost than a sound path would lose in bad luck.
func beyondChance(t *Tally) bool { return t.exchanges().SurpriseAt(2*assumedLoss) >= convincing }
