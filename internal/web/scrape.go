package web

import (
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const scrapeTimeoutHeader = "X-Prometheus-Scrape-Timeout-Seconds"

// A scrape's timeout keeps a margin: for work that ends up to 100 ms late, and for the reply's way back.
const (
	smallestMargin = 150 * time.Millisecond
	largestMargin  = 500 * time.Millisecond
)

// scrapeBudget returns how long the work for r may take, if its sender set a timeout. That may be no time at all.
func scrapeBudget(r *http.Request) (spec.Opt[time.Duration], error) {
	text := r.Header.Get(scrapeTimeoutHeader)
	if text == "" {
		return spec.Opt[time.Duration]{}, nil
	}
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds > 0) {
		return spec.Opt[time.Duration]{}, fmt.Errorf("%s: %q is not a number of seconds above 0", scrapeTimeoutHeader, text)
	}
	const longest = 1e6 // seconds: more than any timeout, and far from overflowing
	timeout := time.Duration(min(seconds, longest) * float64(time.Second))
	return spec.Some(timeout - min(max(timeout/4, smallestMargin), largestMargin)), nil
}

// expose answers in the format that the client prefers. A bad metric is logged, and the rest are sent.
func (s server) expose(w http.ResponseWriter, r *http.Request, g prometheus.Gatherer, compress bool) {
	promhttp.HandlerFor(g, promhttp.HandlerOpts{
		DisableCompression: !compress,
		ErrorHandling:      promhttp.ContinueOnError,
		ErrorLog:           slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}).ServeHTTP(w, r)
}
