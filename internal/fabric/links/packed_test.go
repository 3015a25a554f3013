package links

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

func TestPackedPathsComeBackAsTheyGrowAndShrink(t *testing.T) {
	const legs, steps = 32, 600
	random := rand.New(rand.NewPCG(1, 2))
	p, want := packed{legs: legs}, make([][]id, legs)
	for step := range steps {
		leg, hops := random.IntN(legs), make([]id, random.IntN(2+step*paths.MostHops/steps))
		for i := range hops {
			hops[i] = 1 + id(random.IntN(1<<(1+step*30/steps)))
		}
		if changed := p.set(paths.Leg(leg), hops); changed == slices.Equal(hops, want[leg]) {
			t.Fatalf("from %v to %v, changed is %v", want[leg], hops, changed)
		}
		want[leg] = hops
		for leg, hops := range want {
			if got := p.path(paths.Leg(leg), new(pathRoom)); !slices.Equal(got, hops) {
				t.Fatalf("after step %d, leg %d has %v, want %v", step, leg, got, hops)
			}
		}
	}
}
