package session

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Whatever a responder reports, the figures are numbers that a test could have given.
func FuzzPeerReport(f *testing.F) {
	for _, seed := range []string{`{}`, `{"stalled":true}`, `{"failure":{"reason":"x","side":"y"},"port":{}}`,
		`{"tally":{"arrived":{"messages":9,"bytes":900,"elapsed_ns":1000},"cpu_cores":0.5}}`,
		`{"tally":{"arrived":{"messages":9,"bytes":900,"elapsed_ns":1000},"cpu_cores":-1}}`,
		`{"tally":{"sent":18446744073709551615,"arrived":{"messages":18446744073709551615,"bytes":18446744073709551615,"elapsed_ns":1}}}`,
		`{"tally":{"arrived":{"messages":1,"elapsed_ns":-9223372036854775808}}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, reply string) {
		var theirs report
		if json.Unmarshal([]byte(reply), &theirs) != nil {
			return
		}
		r := spec.Result{Spec: spec.Spec{Test: spec.SendBW, Transport: spec.UD}, Timeout: time.Second}
		theirs.Failure, theirs.Port = control.FromPeer(theirs.Failure, r.Target), control.FromPeer(theirs.Port, r.Target)
		if conclude(&r, Outcome{Tally: Tally{Sent: 10, CPU: new(1.0)}}, report{}, theirs, nil) != nil {
			return
		}
		if _, err := json.Marshal(r); err != nil || r.Throughput.BytesPerSecond < 0 || (r.Loss != nil && r.Loss.Lost > r.Loss.Sent) || (r.CPU != nil && r.CPU.Peer < 0) {
			t.Errorf("%+v, %+v, %+v: %v", r.Throughput, r.Loss, r.CPU, err)
		}
	})
}
