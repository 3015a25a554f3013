package status

import (
	"cmp"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// norms has the median figures of each module's pairs, by scope, where there are at least three.
// They only decide what is emphasised.
type norms map[normKey]fabric.Point

type normKey struct {
	module string
	scope  fabric.Scope
}

func normsOf(pairs []fabric.Pair) norms {
	groups := map[normKey][]fabric.Point{}
	for _, p := range pairs {
		if last := latest(p); last.RTT > 0 || last.BytesPerSecond > 0 {
			key := normKey{p.Module, p.Scope}
			groups[key] = append(groups[key], last)
		}
	}
	n := norms{}
	for key, points := range groups {
		if len(points) >= 3 {
			slices.SortFunc(points, func(a, b fabric.Point) int {
				return cmp.Or(cmp.Compare(a.BytesPerSecond, b.BytesPerSecond), cmp.Compare(a.RTT, b.RTT))
			})
			n[key] = points[len(points)/2]
		}
	}
	return n
}

// oddAgainst returns the usual figure, for a pair with three times the round trip or under three quarters of the bandwidth.
func (n norms) oddAgainst(p fabric.Pair) string {
	switch last, usual := latest(p), n[normKey{p.Module, p.Scope}]; {
	case last.BytesPerSecond > 0 && last.BytesPerSecond < 0.75*usual.BytesPerSecond:
		return phrase.Bandwidth(usual.BytesPerSecond)
	case last.BytesPerSecond == 0 && usual.RTT > 0 && last.RTT >= 3*usual.RTT:
		return phrase.RoundTrip(usual.RTT)
	}
	return ""
}
