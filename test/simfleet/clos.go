package simfleet

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// uplinks is how many links each leaf has to the tier above. With as many hosts, the fabric does not block.
const uplinks = 32

// Router is a switch of a routed fabric.
type Router struct {
	// Name is for a file of router names. The hosts do not know it.
	Name string
	// Silent says that it answers no trace.
	Silent bool
	// In and Out are its links with other routers.
	In, Out []*Link
	// gateway is the address that a leaf shows its hosts.
	gateway paths.Hop
}

// Link is one direction of a cable between two routers.
type Link struct {
	From, To *Router
	// Ingress is the address of its far end, which a trace shows.
	Ingress paths.Hop
	// Loss is the share of packets that it drops. It may be changed between runs.
	Loss float64

	congestion bursts
	covered    bool
}

// linkBursts is the congestion of single links, which comes on top of that of ports and racks.
var linkBursts = pattern{every: 600, shortest: 1, longest: 10, least: 0.001, most: 0.05}

// clos is the routers and links of all rails. A link is named by its index, and the two directions of a cable are n and n^1.
type clos struct {
	tiers, racksInPod int
	routers           []*Router
	links             []*Link
	// leaves is indexed as a network's racks are.
	leaves []leaf
	// owner has the router of each address.
	owner map[string]*Router
}

type leaf struct {
	*Router
	pod int
	up  [uplinks]int32
	// above has, in three tiers, the links to the cores from the router at the end of each uplink.
	above *[uplinks][]int32
}

// route is the links between two leaves. Those that it lacks are 0, which is no link.
type route [4]int32

// newClos builds two tiers with two cables from each leaf to each of 16 spines, or three tiers as a fat tree.
func newClos(n *network, tiers int, silent float64) clos {
	racks := len(n.racks) / n.Rails
	c := clos{tiers: tiers, racksInPod: min(max(racks/4, 2), uplinks), links: []*Link{{}, {}}, leaves: make([]leaf, len(n.racks)), owner: map[string]*Router{}}
	address := netip.MustParseAddr("198.18.0.0")
	nextHop := func(r *Router) paths.Hop {
		hop := address.String()
		c.owner[hop], address = r, address.Next()
		return paths.Hop(hop)
	}
	counted := map[string]int{}
	routers := func(kind string, count int) (made []*Router) {
		for range count {
			counted[kind]++
			made = append(made, &Router{Name: fmt.Sprint(kind, counted[kind]), Silent: n.random.Float64() < silent})
		}
		c.routers = append(c.routers, made...)
		return made
	}
	// cable takes a /31, and returns the link that leads up.
	cable := func(lower, upper *Router) int32 {
		up, down := &Link{From: lower, To: upper, Ingress: nextHop(upper)}, &Link{From: upper, To: lower, Ingress: nextHop(lower)}
		lower.Out, upper.In, upper.Out, lower.In = append(lower.Out, up), append(upper.In, up), append(upper.Out, down), append(lower.In, down)
		c.links = append(c.links, up, down)
		return int32(len(c.links) - 2)
	}
	for rail := range n.Rails {
		var spines, cores []*Router
		var above *[uplinks][]int32
		if tiers == 2 {
			spines = routers("spine", uplinks/2)
		} else {
			cores = routers("core", uplinks*c.racksInPod)
		}
		for rack := range racks {
			if tiers == 3 && rack%c.racksInPod == 0 {
				spines, above = routers("spine", uplinks), new([uplinks][]int32)
				for i, core := range cores {
					above[i%uplinks] = append(above[i%uplinks], cable(spines[i%uplinks], core))
				}
			}
			l := leaf{Router: routers("leaf", 1)[0], above: above}
			if tiers == 3 {
				l.pod = rack / c.racksInPod
			}
			for i := range l.up {
				l.up[i] = cable(l.Router, spines[i%len(spines)])
			}
			c.leaves[rack*n.Rails+rail] = l
		}
	}
	for _, l := range c.leaves {
		l.gateway = nextHop(l.Router)
	}
	return c
}

// route chooses among the equal paths between two leaves, as a hash would.
func (c *clos) route(from, to *leaf, hash uint64) route {
	first, second := hash%uplinks, hash>>16
	switch {
	case from == to:
		return route{}
	case c.tiers == 2:
		return route{from.up[first], to.up[first^second%2*uplinks/2] ^ 1}
	case from.pod == to.pod:
		return route{from.up[first], to.up[first] ^ 1}
	}
	core := second % uint64(c.racksInPod)
	return route{from.up[first], from.above[first][core], to.above[first][core] ^ 1, to.up[first] ^ 1}
}

// Links returns all between routers.
func (c *clos) Links() []*Link { return c.links[2:] }

// Routers returns all.
func (c *clos) Routers() []*Router { return c.routers }

// RouterNames returns a file for the flag --routers.file.
func (c *clos) RouterNames() string {
	var b strings.Builder
	b.WriteString("address,switch,switch_port\n")
	for _, r := range c.routers {
		for i, link := range r.In {
			fmt.Fprintf(&b, "%s,%s,swp%d\n", link.Ingress, r.Name, i+1)
		}
	}
	return b.String()
}
