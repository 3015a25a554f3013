package web

import (
	"encoding/json"
	"net"
	"net/http"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Peer is a listed host, with the labels that its source gave it.
type Peer struct {
	Target spec.Target
	Labels map[string]string
}

// targetGroup is one entry of Prometheus's http_sd.
type targetGroup struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels,omitempty"`
}

func (s server) discovery(w http.ResponseWriter, _ *http.Request) {
	peers, err := s.Peers()
	if err != nil {
		// Prometheus keeps its targets through an error, while a short list would drop them.
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	groups := make([]targetGroup, len(peers))
	for i, peer := range peers {
		address := net.JoinHostPort(peer.Target.Host, strconv.Itoa(int(peer.Target.Port)))
		groups[i] = targetGroup{Targets: []string{address}, Labels: maintenance.WithoutLabel(peer.Labels)}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(groups) // an error means that the client has gone
}
