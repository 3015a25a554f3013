// Package web is the HTTP routes of the daemon, and of the fleet command.
package web

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/collector"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// writeTimeout is how long a client may leave a reply unread.
const writeTimeout = 30 * time.Second

// Prober is the part of [probe.Agent] that /probe uses.
type Prober interface {
	Check(spec.Spec) error
	Timeout(spec.Spec) time.Duration
	Run(context.Context, probe.Request) spec.Result
}

// Options are what the routes show and do.
type Options struct {
	Logger *slog.Logger
	Prober Prober
	// Config returns the configuration in effect.
	Config func() *config.Config
	Reload func() error
	// Peers returns the whole list of hosts, for /sd.
	Peers func() ([]discovery.Peer, error)
	// Stalled says what has stopped making progress, or returns nil.
	Stalled func() error

	// Report returns what the host concludes.
	Report func() fabric.Report
	// Flows returns its verdicts in brief, with its flows' losses and the paths that have changed since a stamp.
	Flows func(paths.Query) paths.Report
	// ReadCounters reads the ports' error counters for the next report.
	ReadCounters func(context.Context)

	// Collectors are those that collect[] chooses from. Process is part of every scrape.
	Collectors *collector.Set
	Process    prometheus.Gatherer

	// Home is the page at /.
	Home http.Handler
	// Responder serves /peer/v1/. With none, this host answers no probe.
	Responder http.Handler
}

type server struct{ Options }

// NewHandler returns all routes.
func NewHandler(opts Options) http.Handler {
	s := server{opts}
	// Each kind has turns of its own, so that open pages do not delay Prometheus.
	scrapes, lists, views := newTurns(scrapesAtOnce), newTurns(listsAtOnce), newTurns(viewsAtOnce)
	gatherings := newTurns(gatheringsAtOnce)
	routes := map[string]http.HandlerFunc{
		"GET /{$}":           views.of(s.Home.ServeHTTP),
		"GET /probe":         s.probe,
		"GET /metrics":       scrapes.of(s.metrics),
		"GET /api/v1/report": views.of(s.report),
		"GET /api/v1/flows":  gatherings.of(s.flows),
		"POST /api/v1/tests": s.tests,
		"GET /sd":            lists.of(s.discovery),
		"GET /config":        views.of(s.config),
		"POST /-/reload":     reloader(s.Reload),
		"GET /-/healthy":     s.healthy,
		// The daemon listens only once it is configured, and a host without RDMA is ready too.
		"GET /-/ready": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Ready") },
	}
	if s.Responder != nil {
		routes["/peer/v1/"] = s.Responder.ServeHTTP
	}
	return newMux(routes)
}

func newMux(routes map[string]http.HandlerFunc) http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { handler(impatientWriter{w}, r) })
	}
	return mux
}

func (s server) healthy(w http.ResponseWriter, _ *http.Request) {
	if err := s.Stalled(); err != nil {
		http.Error(w, "Not healthy: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "Healthy")
}

func (s server) config(w http.ResponseWriter, _ *http.Request) {
	text, err := s.Config().YAML()
	if err != nil {
		http.Error(w, "The configuration cannot be shown: "+err.Error(), http.StatusInternalServerError)
		return
	}
	plainText(w)
	_, _ = w.Write(text) // an error means that the client has gone
}

func reloader(reload func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := reload(); err != nil {
			http.Error(w, "The previous configuration stays in use: "+err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, "Reloaded")
	}
}

func plainText(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
}

// impatientWriter gives up on a client that does not read. The server's own WriteTimeout runs from
// the request, and so would cut a long probe short.
type impatientWriter struct{ http.ResponseWriter }

func (w impatientWriter) Write(p []byte) (int, error) {
	// It fails only for a writer that is no connection, and so cannot block.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(writeTimeout))
	return w.ResponseWriter.Write(p)
}

func (w impatientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
