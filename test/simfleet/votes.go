package simfleet

import (
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// Votes is the baseline: the voting of 007 (Arzani and others, NSDI 2018), on the last round's losses.
// Each flow that has lost a packet in the last epoch shares one vote among its links. The link with the most
// votes is blamed and its flows are taken out, for as long as it has 1% of all votes.
//
// It is given each flow's whole path as of the last trace, also through silent routers.
func (r *Routed) Votes() (blamed []*Link) {
	const epoch, leastShare = 1<<8 - 1, 0.01 // eight slices, or 32 s
	votes, voters := make([]float64, len(r.links)+2*len(r.ports)), map[int32][]int{}
	var ballots [][]int32
	cast := func(ballot []int32, weight float64) {
		for _, n := range ballot {
			votes[n] += weight / float64(len(ballot))
		}
	}
	port := func(p *Port, way int) int32 { return int32(len(r.links) + 2*(p.host*r.Rails+p.rail) + way) }
	lines := r.flows
	for _, u := range r.updates {
		for _, loss := range u.Losses {
			if loss.Slices&epoch == 0 {
				continue
			}
			l := lines[slices.IndexFunc(u.Pairs, func(p paths.PairUpdate) bool { return p.ID == loss.Pair })]
			from, to := l.ends(loss.Leg)
			ballot := slices.DeleteFunc(append([]int32{port(from, 0), port(to, 1)}, l.traced[loss.Leg][:]...), func(n int32) bool { return n == 0 })
			for _, n := range ballot {
				voters[n] = append(voters[n], len(ballots))
			}
			cast(ballot, 1)
			ballots = append(ballots, ballot)
		}
		lines = lines[len(u.Pairs):]
	}
	for {
		best := slices.Index(votes, slices.Max(votes))
		if len(ballots) == 0 || votes[best] < leastShare*float64(len(ballots)) {
			return blamed
		}
		if best < len(r.links) {
			blamed = append(blamed, r.links[best])
		}
		for _, i := range voters[int32(best)] {
			cast(ballots[i], -1)
			ballots[i] = nil
		}
	}
}
