// Package status is the page at /: this host's view of the fabric. It is one document that needs no
// other resource, and its links to this host are relative, so that it works behind a path prefix.
package status

import (
	_ "embed"
	"net/http"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/web/page"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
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
	Host, Version  string
	Now            string
	Verdict        verdict
	Maintenance    string
	Ports, LeftOut []portCard
	Hints          []hint
	Grid           grid
	Timeline       timeline
	Tests          []spec.Test
	Transports     []spec.Transport
}

// New returns the page. It calls snapshot once for each request, and sends nothing on the fabric.
func New(snapshot func() mesh.Snapshot) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { document.Write(w, newContent(snapshot())) })
}

func newContent(s mesh.Snapshot) content {
	return content{
		Host: s.Report.Host, Version: version.Version, Now: s.Report.Time.UTC().Format("15:04:05 UTC"),
		Verdict: newVerdict(s), Maintenance: maintenanceNotice(s.Report), Ports: portCards(s.Report), LeftOut: leftOutCards(s.Report),
		Hints: hints(s), Grid: newGrid(s), Timeline: newTimeline(s),
		Tests: spec.Tests(), Transports: spec.Transports(),
	}
}
