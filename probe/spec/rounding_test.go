package spec

import (
	"strings"
	"testing"
	"time"
)

func TestAdviceRoundsWhatWasMeasured(t *testing.T) {
	r := Result{Spec: Spec{Test: WriteBW, Transport: RC}, Route: Route{LinkRate: 400e9 / 8}}
	r.Spec.MinBandwidth = Some(Rate{Share: 0.9})
	r.Throughput = &Throughput{BytesPerSecond: 142.51734e9 / 8, Elapsed: time.Second}
	r.Judge()
	if want := "142.5 Gbit/s is under min_bandwidth of 90% of 400 Gbit/s."; r.Failure == nil || !strings.HasPrefix(r.Failure.Advice, want) {
		t.Errorf("got %v, want %q", r.Failure, want)
	}
	for d, want := range map[time.Duration]string{2031: "2.031µs", 1234567: "1.235ms", 61234: "61.23µs"} {
		if got := roundedTime(d).String(); got != want {
			t.Errorf("%s is rounded to %s, want %s", d, got, want)
		}
	}
}
