package session

import (
	"testing"
	"time"
)

func TestALongRunKeepsExactExtremesAndAUniformSample(t *testing.T) {
	const n = 2 * maxSamples
	var s Sampler
	if s.RoundTrips() != nil {
		t.Error("round trips of nothing")
	}
	for i := range time.Duration(n) {
		s.Add(i + 1)
	}
	r := s.RoundTrips()
	if r.Count != n || r.Min != 1 || r.Max != n || r.Sum != n*(n+1)/2 || len(r.Samples) != maxSamples || (r.Quantile(0.5)-n/2).Abs() > n/100 {
		t.Errorf("%d of %d kept, from %d to %d, with the sum %d and the median %d", len(r.Samples), r.Count, r.Min, r.Max, r.Sum, r.Quantile(0.5))
	}
}
