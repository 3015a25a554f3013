package graph

import (
	"slices"
	"testing"
)

func TestRoundsAreDisjointAndCoverEveryPairOnce(t *testing.T) {
	for _, n := range []int{0, 1, 2, 3, 4, 7, 16, 1000} {
		met, count := make([]bool, n*n), 0
		for round := range Rounds(n) {
			busy := make([]bool, n)
			for _, p := range Round(n, round) {
				a, b := min(p[0], p[1]), max(p[0], p[1])
				if a == b || busy[a] || busy[b] || met[a*n+b] {
					t.Fatalf("of %d hosts, round %d has %v", n, round, p)
				}
				busy[a], busy[b], met[a*n+b], count = true, true, true, count+1
			}
		}
		if count != n*(n-1)/2 || (n > 0 && n%2 == 0 && Rounds(n) != n-1) {
			t.Errorf("%d hosts have %d pairs in %d rounds", n, count, Rounds(n))
		}
	}
}

func TestStridesGiveEachHostItsPeers(t *testing.T) {
	for n := 1; n < 40; n++ {
		for _, peers := range []int{2, 4, 6, 16} {
			var met []int
			for _, stride := range Strides(n, peers) {
				met = append(met, stride, n-stride)
			}
			if met = slices.Compact(slices.Sorted(slices.Values(met))); len(met) != min(peers, n-1) {
				t.Errorf("of %d hosts, the first meets %v, and not %d", n, met, peers)
			}
		}
	}
}
