package web

import (
	"encoding/json"
	"net/http"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// writeJSON answers format=json with the object that the probe command prints, and any explanation as one more key.
func writeJSON(w http.ResponseWriter, status int, r spec.Result, explanation string) {
	body, err := json.Marshal(r)
	if err == nil && explanation != "" {
		body, err = withKey(body, "explanation", explanation)
	}
	if err != nil {
		http.Error(w, "The result cannot be written: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // an error means that the client has gone
}

func withKey(object []byte, key, text string) (extended []byte, err error) {
	var keys map[string]json.RawMessage
	if err = json.Unmarshal(object, &keys); err != nil {
		return nil, err
	}
	if keys[key], err = json.Marshal(text); err != nil {
		return nil, err
	}
	return json.Marshal(keys)
}
