package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// failure is one reason of one module and port, to however many peers: one sick port is one entry.
type failure struct {
	look
	spec.Failure // the latest
	Module, From string
	Ongoing      bool
	When, Times  string

	peers       []string
	first, last time.Time
	count       int
}

// To names the peers.
func (f failure) To() string { return some(f.peers) }

// recentFailures puts those that go on first, and among them the fabric's faults.
func recentFailures(s mesh.Snapshot, now time.Time) (list []failure) {
	for _, f := range s.Failures { // newest first
		entry := failure{look: looks[mesh.Untested], Failure: f.Failure, Module: title(f.PairID, f.Route.RDSTransport != ""), first: f.First, last: f.Last}
		if f.Failure.Reason.FabricFault() {
			entry.look = looks[mesh.Failing]
		}
		if f.Port != (spec.PortID{}) {
			entry.From = f.Port.String()
		}
		entry.Ongoing = slices.ContainsFunc(s.Pairs, func(p mesh.Pair) bool {
			return p.Module == f.Module && p.Port == f.Port && p.Target == f.Target && p.Route.TOS == f.Route.TOS &&
				p.Failure != nil && p.Failure.Reason == f.Failure.Reason
		})
		i := slices.IndexFunc(list, func(e failure) bool {
			return e.Module == entry.Module && e.From == entry.From && e.Reason == entry.Reason && e.Side == entry.Side && e.Ongoing == entry.Ongoing
		})
		if i < 0 {
			i, list = len(list), append(list, entry)
		}
		group := &list[i]
		if group.count += f.Count; f.First.Before(group.first) {
			group.first = f.First
		}
		if !slices.Contains(group.peers, f.Peer) {
			group.peers = append(group.peers, f.Peer)
		}
	}
	for i := range list {
		f := &list[i]
		slices.Sort(f.peers)
		f.When, f.Times = "last seen "+age(now.Sub(f.last))+" ago", count(f.count, "time")
		if f.Ongoing {
			f.When = "ongoing, first seen " + age(now.Sub(f.first)) + " ago"
		}
	}
	slices.SortStableFunc(list, func(a, b failure) int {
		switch {
		case a.Ongoing && b.Ongoing: // in an order that stays as they repeat
			return cmp.Or(b.rank-a.rank, strings.Compare(a.From, b.From), strings.Compare(a.Module, b.Module), cmp.Compare(a.Reason, b.Reason))
		case a.Ongoing:
			return -1
		case b.Ongoing:
			return 1
		}
		return b.rank - a.rank
	})
	return list
}
