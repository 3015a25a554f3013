package simfleet

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
)

const (
	// roundInterval is that of the fleet command.
	roundInterval = 5 * time.Second
	// settling is how long after it was sent a daemon reports a lost ping. A routed fleet reports it at once, so the trials add this.
	settling = 2 * time.Second
	// Never is the time to name a link that was not named.
	Never = time.Duration(math.MaxInt64)
)

// LinkFleet describes the fabric of the trials in docs/links.md. Half of the seeds have rack labels, which keep half of the pairs in their racks.
func LinkFleet(seed uint64, hosts, rails, tiers int) RoutedOptions {
	return RoutedOptions{
		Options: Options{Seed: seed, Hosts: hosts, Rails: rails, Labelled: seed%2 == 0, Background: Background, Jobs: AlwaysBusy},
		Tiers:   tiers, Silent: 0.1, Stale: 0.05,
	}
}

// LinkScore is how one method did.
type LinkScore struct {
	// Took has, for each faulty link, the time until it was named.
	Took []time.Duration
	// Wrong describes each sound link that was named at any time.
	Wrong []string
	// NearEndOnly counts the faulty links that were named as leading to a silent router.
	NearEndOnly int
}

// Found counts the faulty links that were named within a time.
func (s LinkScore) Found(within time.Duration) (n int) {
	for _, took := range s.Took {
		if took <= within {
			n++
		}
	}
	return n
}

// Add joins two scores.
func (s *LinkScore) Add(other LinkScore) {
	s.Took, s.Wrong, s.NearEndOnly = append(s.Took, other.Took...), append(s.Wrong, other.Wrong...), s.NearEndOnly+other.NearEndOnly
}

// note takes one named link. faulty is its index, or -1.
func (s *LinkScore) note(faulty int, name string, took time.Duration) (first bool) {
	switch {
	case faulty < 0 && !slices.Contains(s.Wrong, name):
		s.Wrong = append(s.Wrong, name)
	case faulty >= 0 && s.Took[faulty] == Never:
		s.Took[faulty], first = took, true
	}
	return first
}

// LinkScores compares this project's method with the baseline.
type LinkScores struct{ Ours, Votes LinkScore }

// Add joins two.
func (s *LinkScores) Add(other LinkScores) {
	s.Ours.Add(other.Ours)
	s.Votes.Add(other.Votes)
}

// Watch runs rounds for a time, while some links are faulty.
func (r *Routed) Watch(length time.Duration, faulty ...*Link) (s LinkScores) {
	s.Ours.Took, s.Votes.Took = slices.Repeat([]time.Duration{Never}, len(faulty)), slices.Repeat([]time.Duration{Never}, len(faulty))
	// A fault comes at any point between two rounds.
	wait := time.Duration(1+r.random.IntN(int(roundInterval/time.Second))) * time.Second
	for took := settling + wait; took <= length; took, wait = took+roundInterval, roundInterval {
		r.Run(wait)
		for _, suspect := range r.Round().Suspects {
			for _, named := range suspect.Links {
				r.score(&s.Ours, named, faulty, took)
			}
		}
		for _, link := range r.Votes() {
			s.Votes.note(slices.Index(faulty, link), string(link.Ingress), took)
		}
	}
	return s
}

func (r *Routed) score(s *LinkScore, named links.Link, faulty []*Link, took time.Duration) {
	right := false
	for i, link := range faulty {
		if r.Is(named, link) {
			right = true
			if s.note(i, "", took) && link.To.Silent {
				s.NearEndOnly++
			}
		}
	}
	if !right {
		s.note(-1, fmt.Sprintf("seed %d: from %q to %q", r.Seed, named.From.ID, named.To.Port), took)
	}
}

// Break gives that many links, chosen by chance, each a loss from least to everything. It returns them.
func (r *Routed) Break(count int, least float64) (faulty []*Link) {
	for len(faulty) < count {
		if link := r.Links()[r.random.IntN(len(r.Links()))]; link.Loss == 0 {
			// The first has the least, so that every trial has the hardest case.
			link.Loss = least * math.Pow(1/least, r.random.Float64()*min(1, float64(len(faulty))))
			faulty = append(faulty, link)
		}
	}
	return faulty
}

// LinkResult is one seed of the trials.
type LinkResult struct {
	Dead, Lossy LinkScores
	Coverage    float64
}

// RunLinks kills one link and mends it. Once that is forgotten, it has one to ten links lose 1% or more.
func RunLinks(o RoutedOptions) (result LinkResult) {
	r := NewRouted(o)
	r.Learn()
	result.Coverage = r.Coverage()
	dead := r.Break(1, 1)
	result.Dead = r.Watch(40*time.Second, dead...)
	dead[0].Loss = 0
	r.Run(2 * time.Minute)
	r.Round()
	result.Lossy = r.Watch(2*time.Minute, r.Break(1+r.random.IntN(10), 0.01)...)
	return result
}
