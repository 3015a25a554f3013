package rig

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// JSON reads a route's answer, and ends the test on an error.
func JSON[T any](t testing.TB, url string) (answer T) {
	t.Helper()
	status, body, err := Fetch(url)
	if err == nil {
		err = json.Unmarshal([]byte(body), &answer)
	}
	if err != nil || status != http.StatusOK {
		t.Fatalf("%s: status %d, %v\n%s", url, status, err, body)
	}
	return answer
}

// Report reads that of the daemon at a base URL.
func Report(t testing.TB, base string) fabric.Report {
	t.Helper()
	return JSON[fabric.Report](t, base+"/api/v1/report")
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
