package links

import (
	"math"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

const (
	sliceSeconds  = float64(paths.Slice / time.Second)
	recentSeconds = paths.RecentSlices * sliceSeconds

	// significant is the score from which an element is looked at.
	significant = 12
	// A flow loses heavily from this share of its recent packets, which no congestion excuses. An element does if most of its flows do.
	heavyLoss, mostFlows = 0.25, 0.55
	// lastingSlices is in how many slices lighter loss must show. It takes five bursts of congestion to fill so many.
	lastingSlices = 18
	// evenly is the least share that must lose, of the flows that would if an element dropped packets at random.
	evenly = 0.65
	// gapLinks is how many links a gap may stand for. The faulty one then carries only that part of its flows.
	gapLinks = 8
	// leastFlows keeps one flow with a wrong path from naming a link.
	// A gap takes more, because a lossy link leaves gaps in the traces that cross it.
	leastFlows, leastGapFlows = 2, 4
)

// verdict is what an element's unexplained flows say about it.
type verdict struct {
	// explains says that the loss is spread over its flows as if it were the element's own.
	explains bool
	// faulty says that this loss is also heavy or lasting, and is not over.
	faulty bool
	// sent and lost count the packets since the loss began, and full those of the lost that filled an MTU.
	sent, lost, full float64
	ratio            float64
	age              time.Duration
}

// judge is more lenient with an element that was named in the last round, so that a suspect does not come and go.
func (e *evidence) judge(i index) (v verdict) {
	el, t := e.element(i), e.totals[i]
	carried, least := float64(t.flows), float64(leastFlows)
	if el.kind == gap {
		carried /= gapLinks
	}
	if el.isGap() {
		least = leastGapFlows
	}
	flows := withoutOutliers(e.unexplained(i), t, carried)
	var bySlice [paths.Slices]float64
	var hits, recent, heavy, lossyRate float64
	for _, f := range flows {
		for s := range bySlice {
			bySlice[s] += float64(f.Slices >> s & 1)
		}
		hits, recent, lossyRate = hits+float64(f.hits()), recent+float64(f.Recent), lossyRate+float64(f.pair.rate)
		v.lost, v.full = v.lost+float64(f.Lost), v.full+float64(f.Full)
		if f.losesHeavily() {
			heavy++
		}
	}
	if float64(len(flows)) < least || carried <= 0 {
		return v
	}
	leniency := 1.0
	if _, named := e.named[el]; named {
		leniency = 0.6
	}
	rate := float64(t.rate)
	losesHeavily := heavy >= max(least, leniency*mostFlows*carried)
	v.explains = losesHeavily || float64(len(flows)) >= leniency*evenly*carried*-math.Expm1(-hits/carried)
	v.faulty = losesHeavily || (v.explains && el.kind != longGap && lasts(&bySlice, rate*sliceSeconds*e.usual, leniency))

	if el.isGap() && losesHeavily {
		rate = heavy * lossyRate / float64(len(flows)) // the other flows take the gap's sound links
	}
	v.estimate(&bySlice, recent, rate, e.usual)
	return v
}

func (f *flow) losesHeavily() bool {
	const recent = 1<<paths.RecentSlices - 1
	return f.Slices&recent == recent && float64(f.Recent) >= heavyLoss*float64(f.pair.rate)*recentSeconds
}

// withoutOutliers drops a few flows that lose far more than the others. Their paths are probably out of date.
func withoutOutliers(flows []*flow, t total, carried float64) []*flow {
	const share = 20
	slices.SortStableFunc(flows, func(a, b *flow) int { return int(b.hits() - a.hits()) })
	for most := t.flows / share; most > 0 && len(flows) > 0 && float64(flows[0].hits()) > 4+3*float64(t.hits)/carried; most-- {
		flows = flows[1:]
	}
	return flows
}

// lasts reports whether more is lost than usual in most slices, the latest included. usual is the hits of one slice.
func lasts(bySlice *[paths.Slices]float64, usual, leniency float64) bool {
	least := max(1, usual+1.5*math.Sqrt(usual))
	var lossy, hits float64
	for _, n := range bySlice {
		if n >= least {
			lossy, hits = lossy+1, hits+n
		}
	}
	// Where a link carries few flows, chance and a burst or two can fill as many. So it must also stand out without its worst slices.
	const worst, leastExcess, standsOut = 8, 2, 7
	rest := fabric.Count{Sent: paths.Slices - worst}
	for _, n := range slices.Sorted(slices.Values(bySlice[:]))[:paths.Slices-worst] {
		rest.Lost += n
	}
	if lossy < leniency*lastingSlices || rest.SurpriseAt(leastExcess*usual) < leniency*leniency*standsOut {
		return false
	}
	// The loss is over if the latest slices lack it: as many as would have enough hits to tell.
	const enough = 10
	mean := hits / lossy
	latest, seen := min(max(int(math.Ceil(enough/mean)), paths.RecentSlices), paths.Slices/2), 0.0
	for _, n := range bySlice[:latest] {
		seen += n
	}
	return seen > float64(latest)*mean/4
}

// estimate finds when the loss began, and the share of packets that has been lost since.
func (v *verdict) estimate(bySlice *[paths.Slices]float64, recent, rate, usual float64) {
	span, best, hits := 1, 0.0, 0.0
	for s, n := range bySlice {
		hits += n
		if score := (fabric.Count{Sent: rate * sliceSeconds * float64(s+1), Lost: hits}).SurpriseAt(usual); score > best {
			span, best = s+1, score
		}
	}
	v.age, v.sent = time.Duration(span)*paths.Slice, rate*sliceSeconds*float64(span)
	v.ratio = v.lost / v.sent
	// The recent past is the better measure where it has many lost packets, or the loss has changed.
	const plenty, different = 100, 6
	lately := fabric.Count{Sent: rate * recentSeconds, Lost: recent}
	expected := fabric.Count{Sent: lately.Sent, Lost: v.ratio * lately.Sent}
	if recent >= plenty || lately.Ratio() >= heavyLoss || (recent > 0 && max(lately.SurpriseAt(v.ratio), expected.SurpriseAt(lately.Ratio())) >= different) {
		v.ratio = lately.Ratio()
	}
	v.ratio, v.sent = min(v.ratio, 1), max(v.sent, v.lost)
}

func (v *verdict) cause() fabric.Cause {
	const nearlyAll, enough = 0.9, 10
	switch {
	case v.lost >= enough && v.full >= nearlyAll*v.lost && v.ratio >= heavyLoss:
		return fabric.MTU
	case v.ratio >= 0.8:
		return fabric.NoAnswer
	}
	return fabric.Loss
}
