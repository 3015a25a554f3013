package graph

import "slices"

// Rounds returns how many rounds of disjoint pairs cover every pair of n hosts once. With an odd n, one host rests in each.
func Rounds(n int) int {
	if n < 2 {
		return 0
	}
	return n - 1 + n%2
}

// Round returns the pairs of one round, from 0, by the circle method of a tournament.
func Round(n, round int) (pairs [][2]int) {
	circle := Rounds(n)
	if n%2 == 0 {
		pairs = append(pairs, [2]int{round, n - 1})
	}
	for step := 1; step <= circle/2; step++ {
		pairs = append(pairs, [2]int{(round + step) % circle, (round - step + circle) % circle})
	}
	return pairs
}

// Strides returns how far along a list of n hosts each one pings, so that it meets about so many peers: those that it pings,
// and those that ping it. The first stride is to its neighbour, which mostly shares its rack, and the last is half way round.
func Strides(n, peers int) (strides []int) {
	count, longest := (peers+1)/2, n/2
	if longest > count {
		longest = (n - 1) / 2 // at exactly half way, the peer that a host pings is the one that pings it
	}
	for i := range min(count, longest) {
		strides = append(strides, 1+i*(longest-1)/max(min(count, longest)-1, 1))
	}
	return slices.Compact(strides)
}
