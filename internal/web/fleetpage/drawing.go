package fleetpage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

const (
	mostDrawings = 24
	// A drawing has only some of its sound cables beyond mostCables, and names its sound switches up to mostLabels in a tier.
	mostCables, mostLabels = 900, 8
	width, margin, height  = 600, 30, 210
	letterWidth            = 6
)

// drawing is one network, with the hosts' switches at the bottom.
type drawing struct {
	Title, Caption string
	// Cables and Dots are SVG paths of the sound ones, which may be thousands.
	Cables, Dots string
	Dense        bool
	Labels       []label
	Faults       []faultLine
	// Marks number the suspects.
	Marks []label
}

type point struct{ X, Y int }

type label struct {
	point
	Text, Tip string
}

type faultLine struct {
	From, To point
	Tip      string
}

// drawings puts the networks with faults first.
func drawings(v *fleet.View) (all []drawing, omitted int) {
	suspected := map[string]bool{}
	for _, s := range v.Suspects {
		for _, l := range s.Links {
			suspected[l.FromID], suspected[l.ToID] = true, true
		}
	}
	sound := func(n links.Network) int {
		if slices.ContainsFunc(n.Switches, func(s links.Switch) bool { return suspected[s.ID] }) {
			return 0
		}
		return 1
	}
	networks := slices.DeleteFunc(slices.Clone(v.Networks), func(n links.Network) bool { return len(n.Cables) == 0 })
	slices.SortStableFunc(networks, func(a, b links.Network) int { return cmp.Or(sound(a)-sound(b), slices.Compare(a.Rails, b.Rails)) })
	for _, n := range networks[:min(len(networks), mostDrawings)] {
		all = append(all, draw(n, v, suspected))
	}
	return all, len(networks) - len(all)
}

// layOut returns each switch's place, and how many share its tier. Switches with the same neighbours stand together.
func layOut(n links.Network) (places []point, crowd []int) {
	var tiers [][]int
	for i, s := range n.Switches {
		if i == 0 || s.Tier != n.Switches[i-1].Tier {
			tiers = append(tiers, nil)
		}
		tiers[len(tiers)-1] = append(tiers[len(tiers)-1], i)
	}
	// A cable names the lower switch first. A leaf goes by its first neighbour above, and any other switch by its first below.
	above, below := make([]int, len(n.Switches)), make([][]int32, len(n.Switches))
	for _, c := range slices.Backward(n.Cables) {
		above[c[0]], below[c[1]] = int(c[1]), append(below[c[1]], c[0])
	}
	places, crowd = make([]point, len(n.Switches)), make([]int, len(n.Switches))
	for t, tier := range tiers {
		order := func(i int) int {
			leftmost := width
			for _, lower := range below[i] {
				leftmost = min(leftmost, cmp.Or(places[lower].X, width))
			}
			if t == 0 {
				return above[i]
			}
			return leftmost
		}
		slices.SortStableFunc(tier, func(a, b int) int { return order(a) - order(b) })
		for at, i := range tier {
			places[i] = point{margin/2 + (width-margin)*(2*at+1)/(2*len(tier)), height - margin - t*(height-2*margin)/max(len(tiers)-1, 1)}
			crowd[i] = len(tier)
		}
	}
	return places, crowd
}

func draw(n links.Network, v *fleet.View, suspected map[string]bool) drawing {
	places, crowd := layOut(n)
	d := drawing{Title: phrase.Some(n.Rails), Caption: phrase.Count(len(n.Switches), "switch"), Dense: len(n.Switches) > 4*mostLabels}
	var cables, dots strings.Builder
	// An odd stride does not fall into step with the switches' numbers of ports.
	stride := len(n.Cables)/mostCables | 1
	for i := 0; i < len(n.Cables); i += stride {
		a, b := places[n.Cables[i][0]], places[n.Cables[i][1]]
		fmt.Fprintf(&cables, "M%d %dL%d %d", a.X, a.Y, b.X, b.Y)
	}
	if stride > 1 {
		d.Caption += fmt.Sprintf(". One in %d of the sound links is drawn", stride)
	}
	at := make(map[string]point, len(n.Switches))
	for i, s := range n.Switches {
		at[s.ID] = places[i]
		fmt.Fprintf(&dots, "M%d %dh0", places[i].X, places[i].Y)
		if name := cmp.Or(s.Name, v.SwitchNames[s.ID], s.ID); crowd[i] <= mostLabels || suspected[s.ID] {
			d.addLabel(label{point: beside(places[i]), Text: shorten(name, width/min(crowd[i], mostLabels)/letterWidth), Tip: name})
		}
	}
	d.Cables, d.Dots = cables.String(), dots.String()
	for i, s := range v.Suspects {
		d.addSuspect(i+1, s, at)
	}
	return d
}

// addLabel leaves out one that would overlap another.
func (d *drawing) addLabel(l label) {
	overlaps := func(other label) bool {
		return other.Y == l.Y && 2*max(other.X-l.X, l.X-other.X) < letterWidth*utf8.RuneCountInString(other.Text+l.Text)
	}
	if !slices.ContainsFunc(d.Labels, overlaps) {
		d.Labels = append(d.Labels, l)
	}
}

// beside is where a switch's name goes: under the bottom tier, and above the others.
func beside(p point) point {
	if p.Y == height-margin {
		return point{p.X, p.Y + 20}
	}
	return point{p.X, p.Y - 12}
}

func shorten(name string, most int) string {
	if letters := []rune(name); len(letters) > most {
		return string(letters[:most-1]) + "…"
	}
	return name
}

func (d *drawing) addSuspect(number int, s fleet.Suspect, at map[string]point) {
	mark := label{Text: fmt.Sprint(number), Tip: s.Where}
	for _, l := range s.Links {
		from, knownFrom := at[l.FromID]
		to, knownTo := at[l.ToID]
		switch {
		case !knownFrom && !knownTo:
			continue
		case !knownFrom:
			from = stub(to)
		case !knownTo:
			to = stub(from)
		}
		d.Faults = append(d.Faults, faultLine{from, to, l.String()})
		mark.point = point{(from.X + to.X) / 2, (from.Y + to.Y) / 2}
		if s.Kind == fleet.OfLink {
			d.Marks = append(d.Marks, mark)
		}
	}
	if place, here := at[s.SwitchID]; here {
		mark.point = place
		d.Marks = append(d.Marks, mark)
	}
}

// stub is where a link from a switch ends, if its other end does not answer traces.
func stub(from point) point {
	const length = 45
	if from.Y > height/2 {
		return point{from.X + length/3, from.Y - length}
	}
	return point{from.X + length/3, from.Y + length}
}
