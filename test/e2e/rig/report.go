package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Report reads that of the daemon at a base URL, and ends the test on an error.
func Report(t testing.TB, base string) (r fabric.Report) {
	t.Helper()
	status, body, err := Fetch(base + "/api/v1/report")
	if err == nil {
		err = json.Unmarshal([]byte(body), &r)
	}
	if err != nil || status != http.StatusOK {
		t.Fatalf("the report of %s: status %d, %v\n%s", base, status, err, body)
	}
	return r
}

// AwaitReport reads a daemon's report until done, and returns that one.
func AwaitReport(t testing.TB, base, what string, done func(fabric.Report) bool) (r fabric.Report) {
	t.Helper()
	Eventually(t, func() (bool, string) {
		r = Report(t, base)
		ports, _ := json.Marshal(r.Ports) // it has just been read
		return done(r), fmt.Sprintf("%s, on %s\n%s\n%v\n%v", what, r.Host, ports, r.Incidents, r.Outages)
	})
	return r
}

// AllHealthy reports whether a host has ports, and finds each of them healthy.
func AllHealthy(r fabric.Report) bool {
	for _, v := range r.Ports {
		if v.Healthy == nil || !*v.Healthy {
			return false
		}
	}
	return len(r.Ports) > 0
}
