package tcp

import (
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxSamples is how many round trips are kept.
const maxSamples = 1 << 20

// sampler keeps every round trip up to its limit, and from there a uniform sample of them.
type sampler struct {
	limit int
	all   spec.RoundTrips
}

func (s *sampler) add(rtt time.Duration) {
	r := &s.all
	if r.Count == 0 || rtt < r.Min {
		r.Min = rtt
	}
	r.Max = max(r.Max, rtt)
	r.Sum += rtt
	r.Count++
	if len(r.Samples) < s.limit {
		r.Samples = append(r.Samples, rtt)
	} else if at := rand.Uint64N(r.Count); at < uint64(s.limit) {
		r.Samples[at] = rtt
	}
}

// roundTrips needs at least one sample.
func (s *sampler) roundTrips() *spec.RoundTrips {
	slices.Sort(s.all.Samples)
	return &s.all
}

// meterCPU starts timing the calling thread. Its result gives the cores used since, or nil.
func meterCPU() func() *float64 {
	var before, after unix.Timespec
	start := time.Now()
	err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
	return func() *float64 {
		if err != nil || unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after) != nil {
			return nil
		}
		used, elapsed := time.Duration(after.Nano()-before.Nano()), time.Since(start)
		if used <= 0 || used > elapsed {
			return nil // this kernel's clock is too coarse for so short a test
		}
		return new(used.Seconds() / elapsed.Seconds())
	}
}
