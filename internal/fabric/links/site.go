package links

import (
	"math/bits"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// Site is what files tell about the switches. Each method returns zero values for what it does not know.
type Site interface {
	// Name returns that of a hop's switch.
	Name(paths.Hop) string
	// Paths follows an InfiniBand subnet's forwarding tables, and says when they were read.
	Paths(Route) (out, back paths.Path, read time.Time)
	// Sender returns the port at the other end of the cable by which a hop is entered.
	Sender(paths.Hop) paths.Hop
	// Errors returns how much that link's error counters have lately risen.
	Errors(paths.Hop) fabric.Errors
}

// Route names two ports of an InfiniBand subnet. The first one's GUID tells which subnet.
type Route struct {
	GUID         string
	LID, PeerLID uint16
}

type noSite struct{}

func (noSite) Name(paths.Hop) string                              { return "" }
func (noSite) Paths(Route) (out, back paths.Path, read time.Time) { return "", "", time.Time{} }
func (noSite) Sender(paths.Hop) paths.Hop                         { return "" }
func (noSite) Errors(paths.Hop) fabric.Errors                     { return nil }

// tableRoute is how a pair on InfiniBand got its paths.
type tableRoute struct {
	Route
	read time.Time
	// reroutedAt has, for each direction, when the tables were read that last gave it another path.
	reroutedAt [2]time.Time
}

// SetSite takes the files anew. Call it whenever one has changed.
func (m *Map) SetSite(s Site) {
	m.site, m.routers.at = s, time.Time{}
	m.eachPair(func(_ *host, p *pair) {
		if p.table != nil {
			m.route(p)
		}
	})
}

func (m *Map) route(p *pair) {
	out, back, read := m.site.Paths(p.table.Route)
	p.table.read = read
	for leg, path := range []paths.Path{out, back} {
		had := len(p.path(paths.Leg(leg), new(pathRoom))) > 0
		if m.setPath(p, paths.Leg(leg), path) && had {
			p.table.reroutedAt[leg] = read
		}
	}
}

// adjust does for a leg on InfiniBand what a daemon does for one that it traces. It drops the loss from before
// the path changed, and takes the rest as evidence only if the tables have been read since the leg started losing.
func (t *tableRoute) adjust(l paths.Loss, now time.Time) paths.Loss {
	kept := now.Sub(t.reroutedAt[l.Leg%2]) / paths.Slice
	if kept < paths.Slices && l.Slices != 0 {
		before := bits.OnesCount32(l.Slices)
		l.Slices &= 1<<max(kept, 0) - 1
		l.Lost = uint16(int(l.Lost) * bits.OnesCount32(l.Slices) / before)
	}
	l.Unconfirmed = l.Unconfirmed || kept < paths.RecentSlices || t.read.Before(now.Add(-time.Duration(l.Seconds)*time.Second))
	return l
}
