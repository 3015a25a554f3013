// Package graph chooses whom each host probes. Every host that has the same list computes the same
// graph, and computes only its own part of it.
//
// The hosts stand on a ring, in an order that a hash of name and rail gives. Each probes the next
// fanout/2 hosts of its own rack, and fills up with the next hosts of any rack. So with a fanout of k:
//   - a host is probed by at least its k/2 nearest predecessors, and by at most k of them and k/2 of its rack;
//   - the ring passes through every rack, which is therefore reached from outside;
//   - a host that joins changes only the choices of those that then probe it.
package graph

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// Node is a host. Its hashes are part of the protocol: a release that changed them would choose other pairs.
type Node struct {
	name, rack uint64 // rack is 0 where it is not known
}

// NewNode takes the name under which a host is listed, and its rack or "".
func NewNode(name, rack string) Node {
	n := Node{name: xxhash.Sum64String(name)}
	if rack != "" {
		n.rack = xxhash.Sum64String(strings.ToLower(rack))
	}
	return n
}

// WithoutRack returns a node whose neighbours are simply the next on the ring.
func (n Node) WithoutRack() Node { return Node{name: n.name} }

// place is the node's position on a rail's ring. The mixing is SplitMix64's.
func (n Node) place(salt uint64) uint64 {
	x := n.name ^ salt
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Neighbours returns the indexes in hosts of those that self probes on a rail: fanout of them, or all
// the others. Self need not be among the hosts, and their order does not matter.
func Neighbours(self Node, hosts []Node, rail string, fanout int) []int {
	salt := xxhash.Sum64String(rail)
	here := self.place(salt)
	inRack, anywhere := make(nearest, 0, fanout/2), make(nearest, 0, fanout)
	rackReach, reach := uint64(math.MaxUint64), uint64(math.MaxUint64)
	for i, host := range hosts {
		if host.name == self.name {
			continue
		}
		distance := host.place(salt) - here
		if distance <= reach {
			reach = anywhere.offer(candidate{distance, i})
		}
		if self.rack != 0 && host.rack == self.rack && distance <= rackReach {
			rackReach = inRack.offer(candidate{distance, i})
		}
	}
	chosen := make([]int, 0, fanout)
	for _, c := range slices.Concat(inRack, anywhere) {
		if len(chosen) < fanout && !slices.Contains(chosen, c.index) {
			chosen = append(chosen, c.index)
		}
	}
	return chosen
}

type candidate struct {
	distance uint64 // onwards along the ring
	index    int
}

// nearest keeps as many candidates as its capacity, in order.
type nearest []candidate

// offer takes a candidate that is within reach, and returns the new reach: the distance beyond which none can enter.
func (n *nearest) offer(c candidate) uint64 {
	if cap(*n) == 0 {
		return 0
	}
	kept := (*n)[:min(len(*n), cap(*n)-1)]
	at, _ := slices.BinarySearchFunc(kept, c, func(a, b candidate) int { return cmp.Compare(a.distance, b.distance) })
	if *n = slices.Insert(kept, at, c); len(*n) < cap(*n) {
		return math.MaxUint64
	}
	return (*n)[len(*n)-1].distance
}
