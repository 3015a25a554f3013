// Package status is the page at /: this host's view of the fabric. It is one document that needs no
// other resource, and its links to this host are relative, so that it works behind a path prefix.
package status

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string

	document = template.Must(template.New("page").Parse(markup))
	policy   = "default-src 'none'; style-src " + hash(style) + "; script-src " + hash(script) +
		"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// page is all that the template shows. Only Style and Script are trusted: it escapes the rest.
type page struct {
	Style          template.CSS
	Script         template.JS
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
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var body bytes.Buffer
		if err := document.Execute(&body, newPage(snapshot())); err != nil {
			http.Error(w, "The page cannot be shown: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		_, _ = body.WriteTo(w) // an error means that the client has gone
	})
}

func newPage(s mesh.Snapshot) page {
	return page{
		Style: template.CSS(style), Script: template.JS(script),
		Host: s.Report.Host, Version: version.Version, Now: s.Report.Time.UTC().Format("15:04:05 UTC"),
		Verdict: newVerdict(s), Maintenance: maintenanceNotice(s.Report), Ports: portCards(s.Report), LeftOut: leftOutCards(s.Report),
		Hints: hints(s), Grid: newGrid(s), Timeline: newTimeline(s),
		Tests: spec.Tests(), Transports: spec.Transports(),
	}
}
