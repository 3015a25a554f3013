package web

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
)

// FleetOptions are what the routes of the fleet command show and do.
type FleetOptions struct {
	Logger *slog.Logger
	// View returns nil while there are no fresh conclusions.
	View    func() *fleet.View
	Metrics prometheus.Gatherer
	Reload  func() error
	// Home is the page at /.
	Home http.Handler
}

// NewFleetHandler returns all routes of the fleet command.
func NewFleetHandler(opts FleetOptions) http.Handler {
	scrapes, views := newTurns(scrapesAtOnce), newTurns(listsAtOnce)
	exposer := server{Options{Logger: opts.Logger}}
	return newMux(map[string]http.HandlerFunc{
		"GET /{$}":             views.of(opts.Home.ServeHTTP),
		"GET /metrics":         scrapes.of(func(w http.ResponseWriter, r *http.Request) { exposer.expose(w, r, opts.Metrics, true) }),
		"GET /api/v1/suspects": views.of(viewAsJSON(opts.View, NewSuspects)),
		"GET /api/v1/hosts":    views.of(viewAsJSON(opts.View, NewHosts)),
		"POST /-/reload":       reloader(opts.Reload),
		"GET /-/healthy":       func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "Healthy") },
		"GET /-/ready": func(w http.ResponseWriter, _ *http.Request) {
			if opts.View() == nil {
				http.Error(w, noView, http.StatusServiceUnavailable)
				return
			}
			fmt.Fprintln(w, "Ready")
		},
	})
}

const noView = "No round of gathering has ended lately."

// Suspects is the answer of GET /api/v1/suspects.
type Suspects struct {
	Time     time.Time       `json:"time"`
	Health   fleet.Health    `json:"health"`
	Suspects []fleet.Suspect `json:"suspects"`
	// Hosts counts them by state. The flows are those of all hosts, each direction by itself.
	Hosts         map[fleet.HostState]int `json:"hosts"`
	TracedFlows   int                     `json:"traced_flows"`
	UntracedFlows map[paths.Untraced]int  `json:"untraced_flows"`
	// Unlisted has the hosts that were asked about, and are not in the list.
	Unlisted []string `json:"unlisted,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// NewSuspects sums a view up.
func NewSuspects(v *fleet.View) Suspects {
	s := Suspects{
		Time: v.Time, Health: v.Tally().Health(), Suspects: append([]fleet.Suspect{}, v.Suspects...), Hosts: map[fleet.HostState]int{},
		TracedFlows: v.Sight.Traced(), UntracedFlows: v.Sight.Untraced, Unlisted: v.Unlisted, Problems: v.Problems,
	}
	for _, state := range fleet.HostStates() {
		s.Hosts[state] = v.Count(state)
	}
	return s
}

// Hosts is the answer of GET /api/v1/hosts.
type Hosts struct {
	Time     time.Time    `json:"time"`
	Hosts    []fleet.Host `json:"hosts"`
	Unlisted []string     `json:"unlisted,omitempty"`
}

// NewHosts lists those of a view.
func NewHosts(v *fleet.View) Hosts {
	return Hosts{v.Time, append([]fleet.Host{}, v.Hosts...), v.Unlisted}
}

func viewAsJSON[T Suspects | Hosts](view func() *fleet.View, answer func(*fleet.View) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := view()
		if v == nil {
			http.Error(w, noView, http.StatusServiceUnavailable)
			return
		}
		v, err := v.Narrow(fleet.FilterOf(r.URL.Query()))
		if err != nil {
			http.Error(w, "hosts: "+err.Error(), http.StatusBadRequest)
			return
		}
		jsonHeaders(w)
		_ = json.NewEncoder(w).Encode(answer(v)) // an error means that the client has gone
	}
}
