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
		"GET /api/v1/suspects": views.of(opts.suspects),
		"GET /api/v1/hosts":    views.of(opts.hosts),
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

const noView = "The daemons' reports have not been collected recently."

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

func (o FleetOptions) suspects(w http.ResponseWriter, r *http.Request) {
	v := o.narrowed(w, r)
	if v == nil {
		return
	}
	s := Suspects{
		Time: v.Time, Health: v.Tally().Health(), Suspects: append([]fleet.Suspect{}, v.Suspects...), Hosts: map[fleet.HostState]int{},
		TracedFlows: v.Sight.Traced(), UntracedFlows: v.Sight.Untraced, Unlisted: v.Unlisted, Problems: v.Problems,
	}
	for _, state := range fleet.HostStates() {
		s.Hosts[state] = v.Count(state)
	}
	_ = json.NewEncoder(w).Encode(s) // an error means that the client has gone
}

// Hosts is the answer of GET /api/v1/hosts.
type Hosts struct {
	Time     time.Time    `json:"time"`
	Hosts    []fleet.Host `json:"hosts"`
	Unlisted []string     `json:"unlisted,omitempty"`
}

func (o FleetOptions) hosts(w http.ResponseWriter, r *http.Request) {
	if v := o.narrowed(w, r); v != nil {
		_ = json.NewEncoder(w).Encode(Hosts{v.Time, append([]fleet.Host{}, v.Hosts...), v.Unlisted}) // an error means that the client has gone
	}
}

// narrowed returns the view that a request asks for, and starts an answer in JSON. Otherwise it answers with the error, and returns nil.
func (o FleetOptions) narrowed(w http.ResponseWriter, r *http.Request) *fleet.View {
	v := o.View()
	if v == nil {
		http.Error(w, noView, http.StatusServiceUnavailable)
		return nil
	}
	v, err := v.Narrow(fleet.FilterOf(r.URL.Query()))
	if err != nil {
		http.Error(w, "hosts: "+err.Error(), http.StatusBadRequest)
		return nil
	}
	jsonHeaders(w)
	return v
}
