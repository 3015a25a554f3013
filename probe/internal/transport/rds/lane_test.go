package rds

import (
	"fmt"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestLatencyIsTheWholeRoundTripWithoutConnecting(t *testing.T) {
	for _, test := range []string{"send_lat", "write_lat", "read_lat"} {
		for _, size := range []uint64{1, headerSize, 100_000} {
			onBoth(t, fmt.Sprint(test, " of ", size), func(p *pair) {
				p.net.Set(func(f *rdsfake.Faults) { f.Connect = 2 * time.Second })
				r := p.pass(fmt.Sprintf("test=%s size=%d iterations=30 verify=true", test, size))
				if rtt := r.RTT; rtt.Count != 30 || rtt.Min != roundTrip || rtt.Max != roundTrip {
					p.Errorf("round trips: %+v", rtt)
				}
				if r.Traffic != 33*size {
					p.Errorf("%d bytes were sent, which is not 30 payloads and a tenth more", r.Traffic)
				}
				if want := (spec.Route{Local: addrA, Remote: addrB, RDSTransport: spec.RDSOverRDMA}); r.route != want {
					p.Errorf("route: %+v", r.route)
				}
				stats := p.a.Stats()
				if (stats.Reads == 33) != (test == "read_lat") || (stats.Writes == 33) != (test == "write_lat") || stats.Writes != p.b.Stats().Writes {
					p.Errorf("the kernel saw %+v", stats)
				}
			})
		}
	}
}

func TestDurationEndsALatencyTest(t *testing.T) {
	withPair(t, "send_lat", mainline, func(p *pair) {
		if r := p.pass("test=send_lat duration=100ms"); r.RTT.Count != 50 || r.Traffic != 55*8 {
			p.Errorf("%d exchanges were timed, and %d bytes sent", r.RTT.Count, r.Traffic)
		}
	})
}

func TestBandwidthCountsWhatArrived(t *testing.T) {
	for _, test := range []string{"send_bw", "write_bw", "read_bw"} {
		for _, size := range []uint64{1, headerSize, 40_000, 110_000} {
			withPair(t, fmt.Sprint(test, " of ", size), mainline, func(p *pair) {
				r := p.pass(fmt.Sprintf("test=%s size=%d iterations=70 verify=true", test, size))
				flow, other := r.theirs.Arrived, r.Arrived
				if test == "read_bw" {
					flow, other = other, flow
				}
				if flow.Messages != 70 || flow.Bytes != 70*size || flow.Elapsed < roundTrip || other.Messages != 0 || r.Traffic != 71*size {
					p.Errorf("the receiver has %+v, and the sender %+v and %d bytes", flow, other, r.Traffic)
				}
				if congested := p.a.Stats().Congested; congested != 0 || r.Notes != nil {
					p.Errorf("%d sends met congestion: %q", congested, r.Notes)
				}
			})
		}
	}
}

func TestDepthIsTheMessagesInFlight(t *testing.T) {
	for _, test := range []string{"send_bw", "write_bw", "read_bw"} {
		withPair(t, test, mainline, func(p *pair) {
			r := p.pass("size=1KiB depth=4 iterations=40 test=" + test)
			// All four arrive at once. A clock that started with the first arrival would have counted one round trip less.
			if got := r.Arrived.Elapsed + r.theirs.Arrived.Elapsed; got != 10*roundTrip {
				p.Errorf("10 windows took %s", got)
			}
		})
	}
}

func TestDefaultsWorkUnderDefaultSysctls(t *testing.T) {
	for _, test := range []string{"send_lat", "send_bw", "write_lat", "write_bw", "read_lat", "read_bw", "stress", "read_bw size=1MiB", "write_lat size=1MiB"} {
		withPair(t, test, mainline, func(p *pair) {
			p.net.Set(func(f *rdsfake.Faults) { f.Delay = 10 * time.Millisecond }) // fewer bytes to copy
			if r := p.pass("test=" + test); r.RTT == nil && r.Arrived.Bytes+r.theirs.Arrived.Bytes == 0 {
				p.Errorf("nothing was measured: %+v", r)
			}
		})
	}
}

func TestSlowPathDrainsSoon(t *testing.T) {
	withPair(t, "read_bw", mainline, func(p *pair) {
		p.net.Set(func(f *rdsfake.Faults) { f.Delay = 200 * time.Millisecond })
		if r := p.pass("test=read_bw"); r.Arrived.Messages != 2 {
			p.Errorf("%d reads were posted before any had ended", r.Arrived.Messages)
		}
	})
}
