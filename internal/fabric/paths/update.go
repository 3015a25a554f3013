package paths

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// MostPaths bounds those of one Update. The rest follow in the next.
	MostPaths = 4096
	// MostLegs bounds the pairs that are reported: to 1,024, at the default number of flows.
	MostLegs = 32768
)

// Report is what GET /api/v1/flows gives: all that is needed of one host to blame ports and links.
type Report struct {
	// Verdicts is a brief one.
	Verdicts fabric.Report `json:"verdicts"`
	Flows    Update        `json:"flows"`
}

// Update is what a host knows of its flows, without the paths that its reader already has.
type Update struct {
	// Stamp is what to ask for the next one with.
	Stamp string `json:"stamp"`
	// Whole says that it builds on no earlier Update.
	Whole bool `json:"whole,omitempty"`
	// Pairs has all that are open. Any other has ended.
	Pairs  []PairUpdate `json:"pairs"`
	Paths  []PathUpdate `json:"paths,omitempty"`
	Losses []Loss       `json:"losses,omitempty"`
	// Untraced counts the legs without a path.
	Untraced map[Untraced]int `json:"untraced,omitempty"`
}

// PairUpdate is one pair. Ends is set where the reader does not know it yet.
type PairUpdate struct {
	ID uint32 `json:"id"`
	// Rate is its pings a second, or 0 while they are no evidence.
	Rate float64 `json:"rate"`
	Ends *Ends   `json:"ends,omitempty"`
}

// PathUpdate is a leg's new path. An empty one says that it has lost the one that it had.
type PathUpdate struct {
	Pair uint32 `json:"pair"`
	Leg  Leg    `json:"leg"`
	Path Path   `json:"path"`

	version uint32
}

// Query says what a reader wants of a host.
type Query struct {
	// Stamp is that of the last Update that it took. With any other, it gets everything.
	Stamp string
	// EndedAfter and Rails are as for [fabric.Monitor.Brief].
	EndedAfter time.Time
	Rails      []string
}

// Report puts a host's verdicts and flows together.
func (b *Book) Report(m *fabric.Monitor, q Query, now time.Time) Report {
	verdicts := m.Brief(now, q.EndedAfter, q.Rails)
	wanted := func(port spec.PortID) bool {
		return len(q.Rails) == 0 || slices.ContainsFunc(verdicts.Ports, func(v fabric.PortVerdict) bool { return v.ID() == port })
	}
	return Report{verdicts, b.update(q.Stamp, wanted, now)}
}

// Update returns what has changed on all ports since an earlier one's Stamp.
func (b *Book) Update(stamp string, now time.Time) Update {
	return b.update(stamp, func(spec.PortID) bool { return true }, now)
}

func (b *Book) update(stamp string, wanted func(spec.PortID) bool, now time.Time) Update {
	b.mu.Lock()
	defer b.mu.Unlock()
	var known uint32
	version, ours := strings.CutPrefix(stamp, b.id+".")
	if _, err := fmt.Sscan(version, &known); err != nil || !ours || known > b.version {
		known = 0
	}
	u, at := Update{Whole: known == 0, Pairs: make([]PairUpdate, 0, len(b.pairs)), Untraced: map[Untraced]int{}}, b.second(now)
	legs := 0
	for _, p := range b.pairs {
		if !wanted(p.PortID) {
			continue
		}
		if legs += len(p.legs); legs > MostLegs {
			break
		}
		pair := PairUpdate{ID: p.id, Rate: math.Round(1000*p.rate.perSecond(at)) / 1000}
		if p.id > known {
			pair.Ends = &p.Ends
		}
		for i := range p.legs {
			l := &p.legs[i]
			if l.version > known && (known > 0 || l.path() != "") {
				u.Paths = append(u.Paths, PathUpdate{p.id, Leg(i), l.path(), l.version})
			}
			if l.untraced != "" {
				u.Untraced[l.untraced]++
			}
		}
		if pair.Rate > 0 {
			u.Losses = p.addLosses(u.Losses, at)
		}
		u.Pairs = append(u.Pairs, pair)
	}
	sent := b.version
	if len(u.Paths) > MostPaths {
		slices.SortFunc(u.Paths, func(a, b PathUpdate) int { return cmp.Compare(a.version, b.version) })
		u.Paths = u.Paths[:MostPaths]
		sent = u.Paths[MostPaths-1].version
	}
	u.Stamp = fmt.Sprintf("%s.%d", b.id, sent)
	return u
}
