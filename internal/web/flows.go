package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

func (s server) flows(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	endedAfter, err := time.Parse(time.RFC3339, strings.Join(query["ended_after"], ""))
	if err != nil && query.Has("ended_after") {
		http.Error(w, "ended_after is not a time such as 2027-01-02T15:04:05Z.", http.StatusBadRequest)
		return
	}
	report := s.Flows(paths.Query{Stamp: strings.Join(query["stamp"], ""), EndedAfter: endedAfter, Rails: query["rail"]})
	jsonHeaders(w)
	_ = json.NewEncoder(w).Encode(report) // an error means that the client has gone
}
