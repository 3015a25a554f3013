package mesh

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestAPortFindsTheFewPeersOnItsRail(t *testing.T) {
	for peers, want := range map[string]int{"h[001-100]": 2, "h[001-100]x,g[0001-5000]": 0} {
		synctest.Test(t, func(t *testing.T) {
			b := start(t, Options{}, rails(1), "modules: {ping: {test: ping, interval: 1s}}\npeers: {static: '"+peers+"'}")
			b.with(func() {
				b.fail = func(r probe.Request) *spec.Failure {
					if r.Target.Host == "h017" || r.Target.Host == "h071" {
						return nil
					}
					return spec.Fail(spec.NoDevice, spec.SidePeer, "None.").WithCause(spec.NoSharedRail)
				}
			})
			pass(5 * time.Minute)
			passing, pairs := 0, b.Snapshot().Pairs
			for _, p := range pairs {
				if p.State == fabric.Passing {
					passing++
				}
			}
			const fanout = 8
			if _, asked := b.calls(); passing != want || len(asked) > mostScouted || len(pairs) > fanout+want {
				t.Errorf("%s: %d of %d pairs pass, after asking %d peers", peers, passing, len(pairs), len(asked))
			}
		})
	}
}

func TestPeersAreSurveyedOnlyForAPortThatWasNeverActive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ports := rails(2)
		b := start(t, Options{}, ports, "peers: {static: [b, c]}")
		described := func() (n int) {
			pass(2 * surveyInterval)
			b.with(func() { n = b.described })
			return n
		}
		if n := described(); n != 0 {
			t.Errorf("%d calls while all ports are active", n)
		}
		spare := spec.Port{PortID: spec.PortID{Device: "spare", Number: 1}, State: spec.StateDown, LeftOut: spec.NeverCabled}
		b.changePorts(append(rails(2), spare), nil)
		if n := described(); n == 0 {
			t.Error("no call for a port that may be missing its cable")
		}
		b.expect(1, "fabric_port_left_out", `device="spare"`, `reason="never_cabled"`)

		spare.LeftOut, spare.Reach.Wanted = "", true
		b.changePorts(append(rails(2), spare), nil)
		pass(2 * time.Second)
		if got := strings.Join(b.series("fabric_port_fault{"), ""); !strings.Contains(got, `cause="down",device="spare"`) {
			t.Errorf("once it is wanted: %q", got)
		}
	})
}
