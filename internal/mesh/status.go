package mesh

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Snapshot is the mesh at one moment, for the status page.
type Snapshot struct {
	Report fabric.Report
	// Pairs has more about each pair than the report does. It is sorted by port, peer and module.
	Pairs []fabric.Pair

	Listed  bool // this host is in its own list
	Peers   int  // the others in that list
	Sources []discovery.Health
	NoPorts *spec.Failure // why probes have no port to start from
	Notices []Notice
}

// Notice says why something is not probed.
type Notice struct {
	Problem Problem
	Module  string // for NoMatchingPeer and NoMatchingPort
	Advice  string // for NoPorts
	Fanout  int    // for TooManyPairs: the one in use
}

// Problem is what keeps a module from probing.
type Problem int

// The problems.
const (
	NoPorts Problem = iota
	NoMatchingPeer
	NoMatchingPort
	TooManyPairs
)

func (n Notice) String() string {
	switch n.Problem {
	case NoMatchingPeer:
		return fmt.Sprintf("Module %s probes nothing: no peer has the labels in its match.", n.Module)
	case NoMatchingPort:
		return fmt.Sprintf("Module %s probes nothing: this host has no port that has been active and fits its device and port.", n.Module)
	case TooManyPairs:
		return fmt.Sprintf("A host probes at most %d pairs, so the fanout is reduced to %d. Lower peers.fanout, or schedule fewer modules.", maxPairs, n.Fanout)
	}
	return "Nothing is probed over rc, uc or ud. " + n.Advice
}

// Snapshot returns a copy of the mesh's state. It sends nothing.
func (m *Mesh) Snapshot() Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Snapshot{
		Report: m.monitor.Report(time.Now()), Pairs: m.monitor.Pairs(),
		Listed: m.listing.Listed(), Peers: len(m.listing.Peers) - len(m.listing.Self),
		Sources: slices.Clone(m.listing.Sources), NoPorts: m.ports.none, Notices: slices.Clone(m.notices),
	}
}
