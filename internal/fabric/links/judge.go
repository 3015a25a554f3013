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
	// sent and lost count the packets since the loss began. recent and full are as in a [paths.Loss].
	sent, lost, recent, full float64
	ratio                    float64
	age                      time.Duration
}

// sum adds up an element's lossy flows.
type sum struct {
	bySlice            [paths.Slices]float64
	flows, hits        float64
	lost, recent, full float64
	heavy, maybeHeavy  float64
	heavyRate          float64
}

func sumOf(flows []*flow) (s sum) {
	for _, f := range flows {
		for n := range s.bySlice {
			s.bySlice[n] += float64(f.Slices >> n & 1)
		}
		s.flows, s.hits = s.flows+1, s.hits+float64(f.hits())
		s.lost, s.recent, s.full = s.lost+float64(f.Lost), s.recent+float64(f.Recent), s.full+float64(f.Full)
		if f.losesHeavily() {
			s.heavy, s.heavyRate = s.heavy+1, s.heavyRate+float64(f.pair.rate)
		} else if f.mayLoseHeavily() {
			s.maybeHeavy++
		}
	}
	return s
}

// judge is more lenient with an element that was named in the last round, so that a suspect does not come and go.
func (e *evidence) judge(i index) (v verdict) {
	el, t := e.element(i), e.totals[i]
	carried, least, leniency := float64(t.flows), float64(leastFlows), 1.0
	if el.kind == gap {
		carried /= gapLinks
	}
	if el.isGap() {
		least = leastGapFlows
	}
	if _, named := e.named[el]; named {
		leniency = 0.6
	}
	flows := e.unexplained(i)
	if !e.lately {
		flows = withoutOutliers(flows, t, carried)
	}
	s, rate := sumOf(flows), float64(t.rate)
	if s.flows < least || carried <= 0 {
		return v
	}
	if most := max(least, leniency*mostFlows*carried); e.lately {
		v.explains, v.faulty = s.heavy+s.maybeHeavy >= most, s.heavy >= most
	} else {
		v.explains = s.flows >= leniency*evenly*carried*-math.Expm1(-s.hits/carried)
		v.faulty = v.explains && el.kind != longGap && lasts(&s.bySlice, rate*sliceSeconds*e.usual, leniency)
	}
	if el.isGap() && e.lately && v.faulty {
		rate = s.heavyRate // the other flows take the gap's sound links
	}
	v.estimate(&s, rate, e.usual)
	return v
}

// heavyAfter is the seconds for which a flow must have been losing, before its recent loss says how much it loses.
const heavyAfter = 6

func (f *flow) losesHeavily() bool {
	const recent = 1<<paths.RecentSlices - 1
	return f.Slices&recent == recent && f.Seconds >= heavyAfter && float64(f.Recent) >= heavyLoss*float64(f.pair.rate)*recentSeconds
}

// mayLoseHeavily reports whether a flow has only just started losing.
func (f *flow) mayLoseHeavily() bool { return f.Slices&1 != 0 && f.Seconds < heavyAfter }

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
	return seen > leniency*0.4*float64(latest)*mean
}

// estimate finds when the loss began, and the share of packets that has been lost since.
func (v *verdict) estimate(of *sum, rate, usual float64) {
	v.lost, v.recent, v.full = of.lost, of.recent, of.full
	recent := of.recent
	span, best, hits := 1, 0.0, 0.0
	for s, n := range of.bySlice {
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
	case v.recent >= enough && v.full >= nearlyAll*v.recent && v.ratio >= heavyLoss:
		return fabric.MTU
	case v.ratio >= 0.8:
		return fabric.NoAnswer
	}
	return fabric.Loss
}
