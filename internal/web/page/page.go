// Package page is what the status page, the fleet page and the report of accept share. Each is one document that needs no other resource.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

//go:embed base.css
var base string

// Page is a template that shows a T.
type Page[T any] struct {
	document *template.Template
	policy   string
}

// New parses markup, which puts in the style with {{style}} and the script with {{script}}. Only those two are trusted: it escapes the rest.
func New[T any](markup, style, script string) Page[T] {
	style = base + style
	trusted := template.FuncMap{"style": func() template.CSS { return template.CSS(style) }, "script": func() template.JS { return template.JS(script) }}
	return Page[T]{
		document: template.Must(template.New("page").Funcs(trusted).Parse(markup)),
		policy: "default-src 'none'; style-src " + hash(style) + "; script-src " + hash(script) +
			"; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Render writes the document alone, as for a file.
func (p Page[T]) Render(w io.Writer, content T) error { return p.document.Execute(w, content) }

// Write answers a request.
func (p Page[T]) Write(w http.ResponseWriter, content T) {
	var body bytes.Buffer
	if err := p.Render(&body, content); err != nil {
		http.Error(w, "The page cannot be shown: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", p.policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // an error means that the client has gone
}

// Span is an incident's place on a timeline.
type Span struct {
	Ongoing bool
	When    string
	// BarFrom and BarWidth are in hundredths of the axis.
	BarFrom, BarWidth string
}

// NewSpan places an incident on an axis that runs from one time to now. Its end is zero while it lasts.
func NewSpan(start, end, from, now time.Time) Span {
	s := Span{Ongoing: end.IsZero()}
	if s.Ongoing {
		end, s.When = now, fmt.Sprintf("since %s (%s)", phrase.Clock(start, now), phrase.Age(now.Sub(start)))
	} else {
		s.When = fmt.Sprintf("%s to %s (%s)", phrase.Clock(start, now), phrase.Clock(end, now), phrase.Age(end.Sub(start).Round(time.Second)))
	}
	const thinnest = 0.5
	axis := now.Sub(from).Seconds()
	s.BarFrom = fmt.Sprintf("%.1f", min(100*start.Sub(from).Seconds()/axis, 100-thinnest))
	s.BarWidth = fmt.Sprintf("%.1f", max(100*end.Sub(start).Seconds()/axis, thinnest))
	return s
}

// Tense is that in which to word it.
func (s Span) Tense() phrase.Tense { return phrase.Tense(!s.Ongoing) }
