//go:build cgo

package verbs

import (
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdmacm"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func resolved(t *testing.T, values spec.Values) spec.Spec {
	t.Helper()
	s, err := session.PeerSpec(values)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Both ends build their connection here. Soft-RoCE does not put the service level on the wire.
func TestMarksHoldThroughTheConnectionManager(t *testing.T) {
	for level, want := range map[string]int{"3": 3, "0": 5} {
		e := end{job: session.Job{Spec: resolved(t, spec.Values{"rdma_cm": "true", "dscp": "26", "service_level": level})}}
		if c := e.connectionByCM(rdmacm.Agreed{ServiceLevel: 5}); c.Address.ServiceLevel != want || c.Address.TrafficClass != 104 {
			t.Errorf("with service_level %s: %+v", level, c.Address)
		}
	}
}

func TestAcceptanceWaitsLongerOnlyForASoftwareDevice(t *testing.T) {
	for _, c := range []struct {
		name       string
		acceptance bool
		rate       float64
		options    spec.Values
		timeout    int
	}{
		{"acceptance of a software device", true, 0, spec.Values{"test": "read_bw"}, 18},
		{"acceptance of an adapter", true, 50e9, spec.Values{"test": "read_bw"}, spec.DefaultQPTimeout},
		{"any other test", false, 0, spec.Values{"test": "read_bw"}, spec.DefaultQPTimeout},
		{"a timeout that was asked for", true, 0, spec.Values{"test": "read_bw", "qp_timeout": "12"}, 12},
	} {
		e := end{job: session.Job{Spec: resolved(t, c.options), Acceptance: c.acceptance}}
		e.binding.Port.Rate, e.work.Initiator = c.rate, true
		got := e.connection(1, 2, 3)
		if got.Timeout != c.timeout {
			t.Errorf("%s: the timeout is %d, want %d", c.name, got.Timeout, c.timeout)
		}
		if retransmissions := 4096 << got.Timeout * time.Duration(got.Retries+1); e.silence() < retransmissions {
			t.Errorf("%s: it gives up after %s, and retransmissions take %s", c.name, e.silence(), retransmissions)
		}
	}
}

func TestTermsOutOfRangeNeverReachC(t *testing.T) {
	s := resolved(t, spec.Values{"test": "send_bw", "transport": "ud", "post_list": "8", "rx_depth": "64"})
	port := spec.Port{MaxQueue: 1000, MaxReads: 16}
	good, err := negotiate(s, device.Path{Local: port, Peer: port, Link: device.Link{MTU: 1024}})
	if err != nil || !good.valid(s, port) {
		t.Fatalf("%+v: %v", good, err)
	}
	for name, spoil := range map[string]func(*terms){
		"another size":           func(t *terms) { t.Shape.Size++ },
		"a depth under the list": func(t *terms) { t.Shape.Depth = 7 },
		"a huge depth":           func(t *terms) { t.Shape.Depth = 1 << 40 },
		"another window":         func(t *terms) { t.Shape.Window = 65 },
		"negative reads":         func(t *terms) { t.Reads = -1 },
		"too many reads":         func(t *terms) { t.Reads = 17 },
	} {
		bad := good
		if spoil(&bad); bad.valid(s, port) {
			t.Errorf("%s is taken", name)
		}
	}
	for _, bad := range []endpoint{{}, {QPs: []uint32{1, 2}}, {QPs: []uint32{0xffffff}}, {QPs: []uint32{1}, PSN: 1 << 24}} {
		if bad.valid(1) {
			t.Errorf("%+v is taken", bad)
		}
	}
}
