package probe

import (
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestWarnings(t *testing.T) {
	stream := func(share float64, change func(*spec.Result)) spec.Result {
		r := spec.Result{
			Spec: spec.Spec{Test: spec.WriteBW, Transport: spec.RC}, Size: 64 * spec.KiB,
			Route: spec.Route{LinkRate: 100}, Throughput: &spec.Throughput{BytesPerSecond: 100 * share},
		}
		change(&r)
		return r
	}
	burst := func(sent uint64) spec.Result {
		return spec.Result{Spec: spec.Spec{Test: spec.Ping}, Pings: &spec.Pings{}, Loss: &spec.Loss{Sent: sent}}
	}
	for name, c := range map[string]struct {
		result spec.Result
		want   string
	}{
		"a full link":     {stream(0.9, func(*spec.Result) {}), ""},
		"a crippled link": {stream(0.12, func(*spec.Result) {}), "only 12% of the link's rate"},
		"both ways":       {stream(0.9, func(r *spec.Result) { r.Spec.Bidirectional = spec.Some(true) }), "only 45%"},
		"small messages":  {stream(0.12, func(r *spec.Result) { r.Size = 64 }), ""},
		"no known rate":   {stream(0.12, func(r *spec.Result) { r.Route.LinkRate = 0 }), ""},
		"one QP of bond":  {stream(0.45, func(r *spec.Result) { r.Route.BondLinks, r.Route.QPRate = 2, 50 }), ""},
		"a threshold":     {stream(0.12, func(r *spec.Result) { r.Spec.MinBandwidth = spec.Some(spec.Rate{Share: 0.1}) }), ""},
		"few pings":       {burst(32), "max_loss of 1%: 32, and it takes at least 100"},
		"enough pings":    {burst(100), ""},
	} {
		if got := strings.Join(warnings(&c.result), ""); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: %q", name, got)
		}
	}
}
