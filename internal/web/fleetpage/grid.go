package fleetpage

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

const (
	// Up to mostNamed hosts are shown with their names, and up to mostSingly one by one. Beyond that, a column stands for a rack.
	mostNamed, mostSingly = 40, 1024
	// mostRails is the most rows. With more, as where each rack has its own subnets, a row is a port's position on its host.
	mostRails = 16
	// groupSize is for hosts without a rack.
	groupSize = 32
)

// grid is the hosts by rack and rail.
type grid struct {
	Rails         []string
	Named, ByRack bool
	Racks         []rack
}

type rack struct {
	Name, Link string
	Columns    []column
}

// column is a host, or a whole rack, with a cell for each rail.
type column struct {
	look
	Name, Link, Tip string
	Cells           []look
}

func worse(a, b look) look {
	if b.rank > a.rank {
		return b
	}
	return a
}

func newGrid(v *fleet.View) grid {
	rails, rows := map[string]bool{}, 1
	byRack := map[string][]*fleet.Host{}
	for i := range v.Hosts {
		h := &v.Hosts[i]
		if h.State == fleet.Duplicate {
			continue
		}
		byRack[h.Rack], rows = append(byRack[h.Rack], h), max(rows, min(len(h.Ports), mostRails))
		for _, p := range h.Ports {
			rails[p.Rail] = true
		}
	}
	g := grid{Named: len(v.Hosts) <= mostNamed, ByRack: len(v.Hosts) > mostSingly}
	if len(rails) > 0 && len(rails) <= mostRails {
		g.Rails, rows = slices.SortedFunc(maps.Keys(rails), naturally), len(rails)
	}
	painter := painter{g.Rails, rows, map[fabric.Endpoint]look{}}
	painter.mark(v)
	names := slices.SortedFunc(maps.Keys(byRack), naturally)
	if len(names) > 0 && names[0] == "" {
		names = append(names[1:], "")
	}
	for _, name := range names {
		hosts := byRack[name]
		slices.SortFunc(hosts, func(a, b *fleet.Host) int { return naturally(a.Name, b.Name) })
		if name != "" {
			g.Racks = append(g.Racks, painter.rack(name, url.Values{"rack": {name}}, hosts, g.ByRack))
			continue
		}
		for group := range slices.Chunk(hosts, groupSize) {
			var targets []string
			for _, h := range group {
				targets = append(targets, h.Target)
			}
			ends := slices.Compact([]string{group[0].Name, group[len(group)-1].Name})
			g.Racks = append(g.Racks, painter.rack(strings.Join(ends, " to "), url.Values{"hosts": {strings.Join(targets, ",")}}, group, g.ByRack))
		}
	}
	return g
}

// naturally puts rack9 before rack10.
func naturally(a, b string) int {
	stem := func(name string) string { return strings.TrimRight(name, "0123456789") }
	return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// painter gives ports their looks.
type painter struct {
	rails  []string
	rows   int
	blamed map[fabric.Endpoint]look
}

func (p *painter) mark(v *fleet.View) {
	for _, s := range v.Suspects {
		for _, port := range s.Ports {
			p.blamed[port.Endpoint] = failing
			if s.Kind != fleet.OfPort || s.Cause == fabric.LightLoss {
				p.blamed[port.Endpoint] = doubtful
			}
		}
	}
}

func (p *painter) host(h *fleet.Host) column {
	c := column{look: passing, Name: h.Name, Link: h.Page, Tip: h.Name, Cells: slices.Repeat([]look{absent}, p.rows)}
	if h.State != fleet.Reporting || len(h.Ports) == 0 {
		c.look, c.Tip, c.Cells = doubtful, h.Name+": "+cmp.Or(h.Problem, "It has no RDMA port."), slices.Repeat([]look{doubtful}, p.rows)
	}
	for i, port := range h.Ports {
		// A port whose loss is a link's is no suspect, whatever its host says.
		state, blamed := p.blamed[fabric.EndpointAt(h.Name, port.ID())]
		switch {
		case blamed:
			c.Tip += "\n" + port.ID().String() + " is a suspect"
		case port.Healthy == nil:
			state, c.Tip = doubtful, c.Tip+"\n"+port.ID().String()+" has no verdict"
		default:
			state = passing
		}
		row := min(i, p.rows-1)
		if p.rails != nil {
			row = slices.Index(p.rails, port.Rail)
		}
		c.Cells[row], c.look = worse(c.Cells[row], state), worse(c.look, state)
	}
	if h.MissingPorts > 0 {
		c.look, c.Tip = failing, c.Tip+"\nlacks "+phrase.Count(h.MissingPorts, "port")
		c.Cells[p.rows-1] = failing
	}
	if h.Maintenance {
		c.look, c.Tip, c.Cells = resting, c.Tip+"\nin maintenance", slices.Repeat([]look{resting}, p.rows)
	}
	return c
}

func (p *painter) rack(name string, filter url.Values, hosts []*fleet.Host, whole bool) rack {
	r := rack{Name: name, Link: "?" + filter.Encode()}
	for _, h := range hosts {
		r.Columns = append(r.Columns, p.host(h))
	}
	if !whole {
		return r
	}
	sum := column{Name: name, Link: r.Link, Tip: name + ": " + phrase.Count(len(hosts), "host"), Cells: slices.Repeat([]look{absent}, p.rows)}
	var troubled []string
	for _, c := range r.Columns {
		sum.look = worse(sum.look, c.look)
		for row, cell := range c.Cells {
			sum.Cells[row] = worse(sum.Cells[row], cell)
		}
		if c.rank > passing.rank {
			troubled = append(troubled, c.Name)
		}
	}
	if troubled != nil {
		sum.Tip += "\nLook at " + phrase.Some(troubled)
	}
	r.Columns = []column{sum}
	return r
}
