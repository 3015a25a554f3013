package hostset

import (
	"context"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// confirmations is how many of a suspected port's pairs must fail again, before the others are taken on trust.
	confirmations = 3
	// leastRetesting is the time that retests always get. Otherwise they get as long as the rounds took.
	leastRetesting = 2 * time.Minute
)

// retesting is the state of one retestAlone.
type retesting struct {
	done      map[fabric.SampleKey]bool
	confirmed map[fabric.Endpoint]int
	// refuted says that some pair failed beside the others and passed alone.
	refuted bool
}

// retestAlone runs each outlier again while nothing else runs, so that no pair is blamed for its neighbours' traffic.
func (a *acceptance) retestAlone(ctx context.Context) {
	deadline := time.Now().Add(max(leastRetesting, time.Since(a.progress.start)))
	r := retesting{done: map[fabric.SampleKey]bool{}, confirmed: map[fabric.Endpoint]int{}}
	for {
		due := a.dueAlone(&r)
		if len(due) == 0 {
			return
		}
		norms := a.samples.Norms()
		for i, k := range due {
			if ctx.Err() != nil || time.Now().After(deadline) {
				a.giveUp(&r)
				return
			}
			a.progress.aside("testing an outlier alone", i, len(due))
			a.retest(ctx, &r, k, norms)
		}
	}
}

// dueAlone returns the failing samples that have yet to be confirmed, and those that were interrupted.
func (a *acceptance) dueAlone(r *retesting) (due []fabric.SampleKey) {
	blamed, named := a.samples.Blame(a.named(), a.busyPorts()), a.named()
	planned := map[fabric.Endpoint]int{}
	for _, s := range blamed.Ports {
		planned[s.Ports[0]] = r.confirmed[s.Ports[0]]
	}
	for _, k := range blamed.Failing {
		suspect := k.From
		if _, is := planned[suspect]; !is {
			suspect = k.To
		}
		count, ofPort := planned[suspect]
		if r.done[k] || count >= confirmations {
			continue
		}
		if ofPort {
			planned[suspect]++
		}
		due = append(due, k)
	}
	for _, k := range a.samples.Keys() {
		if interrupted(a.samples[k]) && !r.done[k] && !named[k.From] && !named[k.To] {
			due = append(due, k)
		}
	}
	return slices.DeleteFunc(due, func(k fabric.SampleKey) bool { return !a.byOwn[k.From.Host].answers() || !a.byOwn[k.To.Host].answers() })
}

func (a *acceptance) retest(ctx context.Context, r *retesting, k fabric.SampleKey, norms fabric.Norms) {
	earlier := a.samples[k]
	kinds := map[fabric.Measure]kind{fabric.OfLoss: longerPings, fabric.OfLatency: latency, fabric.OfIntegrity: integrity}
	least := a.opts.MinBandwidth
	if k.Measure == fabric.OfBandwidth {
		kinds[k.Measure] = a.stream(spec.WriteBW)
		// The daemon judges a threshold, because only it knows whether a starved process explains a miss.
		if floor := norms.LeastBandwidth(earlier); floor > max(least.BytesPerSecond, least.Share*earlier.LinkRate) {
			least = spec.Rate{BytesPerSecond: floor}
		}
	} else {
		least = spec.Rate{}
	}
	if earlier.Failure != nil && earlier.Failure.Reason == spec.Corrupt { // no neighbour causes that, and it may be too rare to come again
		r.done[k] = true
		return
	}
	a.measure(ctx, a.samples, a.demanding(least, []test{a.between(kinds[k.Measure], k.From, k.To)}), true)
	r.done[k] = ctx.Err() == nil
	switch now := a.samples[k]; {
	case now == nil || now == earlier || !now.Tested():
	case now.Troubled() || norms.Fault(k.Measure, now).Cause != "":
		r.confirmed[k.From]++
		r.confirmed[k.To]++
	case earlier.Tested():
		r.refuted = true
	}
}

// giveUp leaves the outliers standing where every retest so far has confirmed its own. Otherwise the slow ones that were not retested say nothing.
func (a *acceptance) giveUp(r *retesting) {
	if len(r.confirmed) > 0 && !r.refuted {
		return
	}
	for _, k := range a.samples.Blame(a.named(), a.busyPorts()).Failing {
		if (k.Measure == fabric.OfBandwidth || k.Measure == fabric.OfLatency) && !r.done[k] {
			a.samples[k].Failure, a.samples[k].Unjudged = nil, "It was slow while other tests were running, and there was no time to test it alone."
		}
	}
}
