// Package fleetpage is the page of the fleet command: the whole fabric at once. Its links to the command's
// own routes are relative, so that it works behind a path prefix.
package fleetpage

import (
	_ "embed"
	"net/http"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/web/page"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	document = page.New[content](markup, style, script)
)

// content is all that the template shows.
type content struct {
	Version, Now string
	Filter       fleet.Filter
	Verdict      verdict
	Sight        []fact
	Problems     []string
	Suspects     list[suspect]
	Drawings     []drawing
	// Undrawn counts the networks beyond those.
	Undrawn   int
	Grid      grid
	Silent    []silentGroup
	From      string
	Incidents list[incident]
}

// list shows a few items at once, more on request, and counts the rest.
type list[T any] struct {
	First, More []T
	Omitted     int
}

func newList[S, T any](all []S, first, most int, show func(int, S) T) list[T] {
	shown := make([]T, min(len(all), most))
	for i := range shown {
		shown[i] = show(i, all[i])
	}
	first = min(first, len(shown))
	return list[T]{shown[:first], shown[first:], len(all) - len(shown)}
}

// look is how a state is shown: by colour, and by a mark for those who cannot tell colours apart.
type look struct {
	Class, Mark string
	rank        int // the higher, the sooner it needs a person
}

var (
	absent   = look{"absent", "", 0}
	resting  = look{"skipped", "–", 1}
	passing  = look{"passing", "✓", 2}
	doubtful = look{"untested", "?", 3}
	failing  = look{"failing", "✕", 4}
)

// New returns the page. view returns nil while there are no fresh conclusions.
func New(view func() *fleet.View) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		document.Write(w, newContent(view(), fleet.FilterOf(r.URL.Query())))
	})
}

func newContent(whole *fleet.View, filter fleet.Filter) content {
	c := content{Version: version.Version, Filter: filter}
	if whole == nil {
		c.Verdict = verdict{doubtful, "There is no verdict yet", "The daemons' reports have not been collected recently. The first round takes up to 15 s."}
		return c
	}
	v, err := whole.Narrow(filter)
	if err != nil {
		c.Verdict = verdict{doubtful, "That is not a list of hosts", err.Error() + ". Write it as gpu[001-064],login1."}
		return c
	}
	c.Now, c.Problems = v.Time.UTC().Format("15:04:05 UTC"), v.Problems
	c.Verdict, c.Sight = newVerdict(v, filter != fleet.Filter{}), sight(v)
	pages := make(map[string]string, len(whole.Hosts))
	for _, h := range whole.Hosts {
		pages[h.Name] = h.Page
	}
	c.Suspects = newList(v.Suspects, 6, 200, func(i int, s fleet.Suspect) suspect { return newSuspect(i+1, s, pages, v.Time) })
	c.Drawings, c.Undrawn = drawings(v)
	c.Grid, c.Silent = newGrid(v), silentGroups(v)
	c.From, c.Incidents = timeline(v, pages)
	return c
}
