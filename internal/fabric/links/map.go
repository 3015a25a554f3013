// Package links names the faulty links between switches, from the flows of many hosts.
// Like package fabric it does no I/O, is told the time, and returns data. docs/links.md explains the method.
package links

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// The first two hops in the table.
const (
	noHop id = iota
	gapHop
)

// Map is the paths of all flows, and each host's latest report. It is not safe for concurrent use.
type Map struct {
	hops  table[paths.Hop]
	ports table[fabric.Endpoint]
	hosts []*host
	byKey map[string]*host
	site  Site

	routers routers
	// changed says that paths have changed since routers was worked out.
	changed bool
	// named has the suspects of the last round, with the time since which each has lost packets.
	named map[element]time.Time
}

type host struct {
	key string
	// fresh is false while the host gives no report. Its paths are then kept, and are no evidence.
	fresh    bool
	verdicts fabric.Report
	pairs    []*pair // by number
	losses   []paths.Loss
	untraced map[paths.Untraced]int
}

// pair is the flows from one port to another.
type pair struct {
	number   uint32
	from, to id
	// rate is the pings a second of each flow.
	rate float32
	packed
	// table is set on InfiniBand.
	table *tableRoute
}

// ends returns the ports at which a leg's packets start and arrive.
func (p *pair) ends(leg paths.Leg) (from, to id) {
	if leg.IsBack() {
		return p.to, p.from
	}
	return p.from, p.to
}

func (h *host) pair(number uint32) *pair {
	i, found := slices.BinarySearchFunc(h.pairs, number, func(p *pair, n uint32) int { return int(int64(p.number) - int64(n)) })
	if !found {
		return nil
	}
	return h.pairs[i]
}

// NewMap returns one that knows no host.
func NewMap() *Map {
	return &Map{hops: newTable(paths.Gap), ports: newTable[fabric.Endpoint](), byKey: map[string]*host{}, site: noSite{}}
}

// Take replaces what is known of the host that is listed under key. After an error
// nothing of the host is left, and its next report must be a whole one.
func (m *Map) Take(key string, r *paths.Report) error {
	h := m.byKey[key]
	if h == nil {
		h = &host{key: key}
		m.hosts, m.byKey[key] = append(m.hosts, h), h
	}
	if r.Flows.Whole {
		h.pairs, m.changed = nil, true
	}
	if err := m.take(h, r); err != nil {
		*h, m.changed = host{key: key}, true
		return err
	}
	return nil
}

func (m *Map) take(h *host, r *paths.Report) error {
	if err := checkVerdicts(&r.Verdicts); err != nil {
		return err
	}
	if err := m.takePairs(h, r); err != nil {
		return err
	}
	if len(r.Flows.Paths) > paths.MostPaths {
		return errors.New("it has too many paths")
	}
	for _, u := range r.Flows.Paths {
		p := h.pair(u.Pair)
		if p == nil || u.Leg < 0 || int(u.Leg) >= int(p.legs) || !u.Path.Valid() {
			return errors.New("a path is malformed, or is of no flow")
		}
		m.setPath(p, u.Leg, u.Path)
	}
	if err := h.checkLosses(r.Flows.Losses); err != nil {
		return err
	}
	h.fresh, h.verdicts, h.losses, h.untraced = true, r.Verdicts, slices.Clone(r.Flows.Losses), r.Flows.Untraced
	h.verdicts.Incidents, h.verdicts.Outages, h.verdicts.Pairs, h.verdicts.LeftOut = nil, nil, nil, nil
	return nil
}

const longestName = 256

func checkVerdicts(r *fabric.Report) error {
	const mostPorts = 1024
	if r.Host == "" || len(r.Host) > longestName || len(r.Rack) > longestName {
		return errors.New("it names no host, or a name is too long")
	}
	if len(r.Ports) > mostPorts || len(r.PeerFaults) > 4*mostPorts {
		return errors.New("it has too many ports")
	}
	return nil
}

func (m *Map) takePairs(h *host, r *paths.Report) error {
	const mostFlows, fastest = 64, 10_000
	pairs, legs := make([]*pair, 0, len(r.Flows.Pairs)), 0
	for i, u := range r.Flows.Pairs {
		p, e := h.pair(u.ID), u.Ends
		switch {
		case u.Rate < 0 || u.Rate > fastest || (i > 0 && u.ID <= r.Flows.Pairs[i-1].ID):
			return errors.New("a pair has an impossible rate, or is out of order")
		case p != nil:
		case e == nil || e.Flows < 1 || e.Flows > mostFlows || len(e.Device)+len(e.Peer.String())+len(e.GUID) > 2*longestName:
			return fmt.Errorf("pair %d is not described", u.ID)
		default:
			p = &pair{number: u.ID, from: m.portID(fabric.EndpointAt(r.Verdicts.Host, e.PortID)), to: m.portID(e.Peer), packed: packed{legs: uint8(2 * e.Flows)}}
			if e.LID != 0 {
				p.table = &tableRoute{Route: Route{GUID: e.GUID, LID: e.LID, PeerLID: e.PeerLID}}
				m.route(p)
			}
		}
		if legs += int(p.legs); legs > paths.MostLegs {
			return errors.New("it has too many flows")
		}
		p.rate = float32(u.Rate) / float32(p.legs/2)
		pairs = append(pairs, p)
	}
	m.changed = m.changed || !slices.Equal(h.pairs, pairs)
	h.pairs = pairs
	return nil
}

// checkLosses wants each leg once. A pair's losses come together.
func (h *host) checkLosses(losses []paths.Loss) error {
	var seen [2]uint64
	for i, l := range losses {
		if i > 0 && l.Pair != losses[i-1].Pair {
			seen = [2]uint64{}
		}
		p := h.pair(l.Pair)
		if p == nil || l.Leg < 0 || int(l.Leg) >= int(p.legs) || l.Slices>>paths.Slices != 0 ||
			(i > 0 && l.Pair < losses[i-1].Pair) || seen[l.Leg/64]>>(l.Leg%64)&1 != 0 {
			return errors.New("a loss is malformed, repeated, or of no flow")
		}
		seen[l.Leg/64] |= 1 << (l.Leg % 64)
	}
	return nil
}

func (m *Map) portID(port fabric.Endpoint) id {
	if n, known := m.ports.ids[port]; known {
		return n
	}
	return m.ports.add(port)
}

// setPath reports whether the path is another than before.
func (m *Map) setPath(p *pair, leg paths.Leg, path paths.Path) bool {
	var room pathRoom
	hops := room[:0]
	for word := range strings.FieldsSeq(string(path)) {
		n, known := m.hops.ids[paths.Hop(word)]
		if !known {
			n = m.hops.add(paths.Hop(strings.Clone(word)))
		}
		hops = append(hops, n)
	}
	changed := p.set(leg, hops)
	m.changed = m.changed || changed
	return changed
}

// Miss says that a host has given no report. Nothing that it said before is evidence any more.
func (m *Map) Miss(key string) {
	if h := m.byKey[key]; h != nil {
		h.fresh, h.verdicts, h.losses, h.untraced = false, fabric.Report{}, nil, nil
	}
}

// Forget removes a host that is no longer listed.
func (m *Map) Forget(key string) {
	if h := m.byKey[key]; h != nil {
		m.hosts, m.changed = slices.DeleteFunc(m.hosts, func(other *host) bool { return other == h }), true
		delete(m.byKey, key)
	}
}

// eachPair visits those of all hosts, fresh or not.
func (m *Map) eachPair(visit func(*host, *pair)) {
	for _, h := range m.hosts {
		for _, p := range h.pairs {
			visit(h, p)
		}
	}
}
