package web

import (
	"encoding/json"
	"net/http"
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
