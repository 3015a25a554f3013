package web

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

func jsonHeaders(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

func (s server) report(w http.ResponseWriter, _ *http.Request) {
	jsonHeaders(w)
	_ = json.NewEncoder(w).Encode(s.Report()) // an error means that the client has gone
}

func (s server) flows(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	endedAfter, err := time.Parse(time.RFC3339, query.Get("ended_after"))
	if err != nil && query.Has("ended_after") {
		http.Error(w, "ended_after is not a time such as 2027-01-02T15:04:05Z.", http.StatusBadRequest)
		return
	}
	jsonHeaders(w)
	_ = json.NewEncoder(w).Encode(s.Flows(paths.Query{Stamp: query.Get("stamp"), EndedAfter: endedAfter, Rails: query["rail"]})) // an error means that the client has gone
}
