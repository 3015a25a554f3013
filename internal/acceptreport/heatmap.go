package acceptreport

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html/template"
	"image"
	"image/color"
	"image/png"
	"maps"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// Up to mostFigures hosts a map shows each figure, up to mostCells it names the hosts, and beyond that it is a picture.
const mostFigures, mostCells = 16, 64

// shade is a cell's colour, and the number in its class.
type shade uint8

const (
	unmeasured shade = iota
	full
	nearlyFull
	low
	veryLow
	failed
)

// palette is that of report.css.
var palette = color.Palette{
	color.RGBA{0xd5, 0xda, 0xe0, 0xff}, color.RGBA{0x2f, 0x9e, 0x77, 0xff}, color.RGBA{0xa8, 0xd8, 0xa0, 0xff},
	color.RGBA{0xf5, 0xd0, 0x5c, 0xff}, color.RGBA{0xf0, 0x8a, 0x4b, 0xff}, color.RGBA{0xb3, 0x20, 0x0f, 0xff},
}

// heatMap is the bandwidth on one rail, from the host of each row to that of each column.
type heatMap struct {
	Rail, Scale string
	Hosts       []string
	// Either Rows or Picture is set.
	Rows    []heatRow
	Figures bool
	Picture template.URL
}

type heatRow struct {
	Host  string
	Cells []cell
}

type cell struct {
	Shade       shade
	Text, Title string
}

func heatMaps(a *hostset.Acceptance) (all []heatMap) {
	place, names := map[string]int{}, []string{}
	for i, h := range a.Tested {
		place[h.OwnName], names = i, append(names, h.Name)
	}
	rails := map[string]map[[2]int]*fabric.Sample{}
	for _, rail := range a.Rails {
		rails[rail] = map[[2]int]*fabric.Sample{}
	}
	for k, s := range a.Samples {
		// A pair that fails its pings has no bandwidth test.
		at, rail := [2]int{place[k.From.Host], place[k.To.Host]}, rails[a.Rails[k.From]]
		if rail != nil && (k.Measure == fabric.OfBandwidth || (k.Measure == fabric.OfLoss && s.Tested() && s.Failure != nil && rail[at] == nil)) {
			rail[at] = s
		}
	}
	for _, rail := range slices.Sorted(maps.Keys(rails)) {
		all = append(all, draw(rail, names, rails[rail]))
	}
	return all
}

func draw(rail string, hosts []string, samples map[[2]int]*fabric.Sample) heatMap {
	m, best := heatMap{Rail: rail, Hosts: hosts, Figures: len(hosts) <= mostFigures, Scale: "No bandwidth was measured."}, 0.0
	for _, s := range samples {
		if s.Stream != nil {
			best = max(best, s.LinkRate, s.Stream.Bandwidth)
			m.Scale = "100% is " + phrase.Bandwidth(best) + "."
		}
	}
	if len(hosts) > mostCells {
		m.Picture = picture(len(hosts), samples, best)
		return m
	}
	for from, sender := range hosts {
		row := heatRow{Host: sender}
		for to, receiver := range hosts {
			s := samples[[2]int{from, to}]
			c := cell{Shade: shadeOf(s, best)}
			switch c.Shade {
			case unmeasured:
			case failed:
				c.Text, c.Title = "✕", fmt.Sprintf("%s to %s: %s", sender, receiver, s.Failure.Advice)
			default:
				c.Text = fmt.Sprintf("%.3g", s.Stream.Bandwidth*8/1e9)
				c.Title = fmt.Sprintf("%s to %s: %s", sender, receiver, phrase.Bandwidth(s.Stream.Bandwidth))
			}
			row.Cells = append(row.Cells, c)
		}
		m.Rows = append(m.Rows, row)
	}
	return m
}

func shadeOf(s *fabric.Sample, best float64) shade {
	switch {
	case s == nil || (s.Stream == nil && !s.Troubled()):
		return unmeasured
	case s.Stream == nil:
		return failed
	case s.Stream.Bandwidth >= 0.9*best:
		return full
	case s.Stream.Bandwidth >= 0.8*best:
		return nearlyFull
	case s.Stream.Bandwidth >= 0.6*best:
		return low
	}
	return veryLow
}

func picture(hosts int, samples map[[2]int]*fabric.Sample, best float64) template.URL {
	pixels := image.NewPaletted(image.Rect(0, 0, hosts, hosts), palette)
	for at, s := range samples {
		pixels.SetColorIndex(at[1], at[0], uint8(shadeOf(s, best)))
	}
	var file bytes.Buffer
	_ = png.Encode(&file, pixels) // into a buffer
	return template.URL("data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes()))
}
