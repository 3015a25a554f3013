package rds

import (
	"math"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func near(got, want float64) bool { return math.Abs(got-want) <= want/20 }

func TestStressRates(t *testing.T) {
	// Each of 4 links completes depth requests in a round trip.
	const requests = 4 * 3 * float64(time.Second/roundTrip)
	for options, want := range map[string]spec.StressRates{
		"":                    {RequestsSent: requests, RequestsReceived: requests, MessageBytes: 2 * requests * 1280},
		"rds_transport=tcp":   {RequestsSent: requests, RequestsReceived: requests, MessageBytes: 2 * requests * 1280},
		"one_way=true":        {RequestsSent: requests, MessageBytes: requests * 1280},
		"size=16 ack_size=16": {RequestsSent: requests, RequestsReceived: requests, MessageBytes: 2 * requests * 32},
		"rdma_size=100":       {RequestsSent: requests, RequestsReceived: requests, MessageBytes: 2 * requests * 1280, RDMABytesIn: requests * 100, RDMABytesOut: requests * 100},
		"one_way=true rdma_size=100 rdma_mode=read":                 {RequestsSent: requests, MessageBytes: requests * 1280, RDMABytesOut: requests * 100},
		"one_way=true rdma_size=100 rdma_mode=write rdma_vectors=5": {RequestsSent: requests, MessageBytes: requests * 1280, RDMABytesIn: requests * 500},
	} {
		withPair(t, options, mainline, func(p *pair) {
			r := p.pass("test=stress tasks=2 depth=3 duration=200ms verify=true " + options)
			got := *r.Stress
			if !near(got.RequestsSent, want.RequestsSent) || !near(got.RequestsReceived, want.RequestsReceived) || !near(got.MessageBytes, want.MessageBytes) ||
				!near(got.RDMABytesIn, want.RDMABytesIn) || !near(got.RDMABytesOut, want.RDMABytesOut) {
				p.Errorf("got %+v\nwant %+v", got, want)
			}
			if kernel := p.a.Stats(); got.MessagesSent != uint64(kernel.Sent) || got.MessagesReceived != uint64(kernel.Delivered) {
				p.Errorf("it counted %+v, and the kernel %+v", got, kernel)
			}
			if r.RTT.Min != roundTrip || r.RTT.Max != roundTrip || r.CPU == nil || r.theirs.CPU == nil {
				p.Errorf("round trips from %s to %s, CPU %v and %v", r.RTT.Min, r.RTT.Max, r.CPU, r.theirs.CPU)
			}
			if sum := r.Traffic + r.theirs.Traffic; r.Arrived.Bytes != sum || r.theirs.Arrived.Bytes != 0 {
				p.Errorf("%d bytes arrived of %d", r.Arrived.Bytes, sum)
			}
		})
	}
}

func TestStressRegistration(t *testing.T) {
	type counts struct{ mapped, registered, freed, reads, writes, fences, vectors int }
	for options, want := range map[string]counts{
		"":                                     {mapped: 20, reads: 10, writes: 10, fences: 10, vectors: 1},
		"rdma_mode=write":                      {mapped: 20, writes: 20, vectors: 1},
		"rdma_mode=read rdma_vectors=512":      {mapped: 20, reads: 20, fences: 20, vectors: 512},
		"rdma_fence=false":                     {mapped: 20, reads: 10, writes: 10, vectors: 1},
		"rdma_use_once=false":                  {mapped: 20, freed: 20, reads: 10, writes: 10, fences: 10, vectors: 1},
		"rdma_cache_mrs=true":                  {mapped: 6, reads: 10, writes: 10, fences: 10, vectors: 1},
		"rdma_get_mr=true":                     {registered: 20, reads: 10, writes: 10, fences: 10, vectors: 1},
		"rdma_get_mr=true rdma_cache_mrs=true": {registered: 6, reads: 10, writes: 10, fences: 10, vectors: 1},
		"rdma_get_mr=true rdma_use_once=false": {registered: 20, freed: 20, reads: 10, writes: 10, fences: 10, vectors: 1},
	} {
		withPair(t, options, uek, func(p *pair) {
			p.pass("test=stress one_way=true depth=3 iterations=20 rdma_size=2KiB verify=true " + options)
			a, b := p.a.Stats(), p.b.Stats()
			if got := (counts{a.Mapped, a.Registered, a.Freed, b.Reads, b.Writes, b.Fences, b.MostVectors}); got != want {
				p.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
	withPair(t, "rdma_get_mr on mainline", mainline, func(p *pair) {
		p.wantFailure(p.run(p.Context(), "test=stress rdma_size=2KiB rdma_get_mr=true").err, spec.Unsupported, "rdma_get_mr")
	})
}

func TestStressProgress(t *testing.T) {
	withPair(t, "rows", mainline, func(p *pair) {
		var rows []spec.Progress
		p.progress = func(row spec.Progress) { rows = append(rows, row) }
		p.pass("test=stress duration=2500ms")
		if len(rows) != 2 {
			p.Fatalf("rows: %+v", rows)
		}
		for i, row := range rows {
			if row.Elapsed != time.Duration(i+1)*time.Second || !near(row.Rates.RequestsSent, 500) || row.MeanRTT != roundTrip {
				p.Errorf("row %d: %+v", i, row)
			}
		}
	})
}

func TestStressWithFewerRequestsThanLinks(t *testing.T) {
	withPair(t, "one", mainline, func(p *pair) {
		if r := p.pass("test=stress tasks=3 iterations=1"); r.RTT.Count != 1 {
			p.Errorf("%d round trips", r.RTT.Count)
		}
	})
}
