package rds

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// counts is what one end of a stress test has done.
type counts struct {
	requestsSent, requestsReceived, acksSent, acksReceived uint64
	rdmaIn, rdmaOut                                        uint64
	inSend, inRoundTrips                                   time.Duration
}

// reading is the counts at one time.
type reading struct {
	counts
	at  time.Time
	cpu time.Duration
}

// meter is shared by the tasks of one end.
type meter struct {
	mu sync.Mutex
	counts
	samples session.Sampler
}

func (m *meter) update(change func(*meter)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(m)
}

// read takes the processor time of the whole process: its tasks move between threads, and pinning them
// would lengthen the round trips that they measure.
func (m *meter) read() reading {
	var cpu unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &cpu) // every kernel with RDS has this clock
	m.mu.Lock()
	defer m.mu.Unlock()
	return reading{counts: m.counts, at: time.Now(), cpu: time.Duration(cpu.Nano())}
}

// since returns what happened between two readings.
func (r reading) since(before reading, w *work) spec.Progress {
	p := spec.Progress{Elapsed: r.at.Sub(before.at)}
	if p.Elapsed <= 0 {
		return p
	}
	rate := func(now, then uint64) float64 { return float64(now-then) / p.Elapsed.Seconds() }
	p.Rates = spec.StressRates{
		RequestsSent:     rate(r.requestsSent, before.requestsSent),
		RequestsReceived: rate(r.requestsReceived, before.requestsReceived),
		MessageBytes:     rate(r.messageBytes(w), before.messageBytes(w)),
		RDMABytesIn:      rate(r.rdmaIn, before.rdmaIn),
		RDMABytesOut:     rate(r.rdmaOut, before.rdmaOut),
	}
	if sends := r.requestsSent + r.acksSent - before.requestsSent - before.acksSent; sends > 0 {
		p.Rates.SendCallSeconds = (r.inSend - before.inSend).Seconds() / float64(sends)
	}
	if acks := r.acksReceived - before.acksReceived; acks > 0 {
		p.MeanRTT = (r.inRoundTrips - before.inRoundTrips) / time.Duration(acks)
	}
	p.CPU = (r.cpu - before.cpu).Seconds() / p.Elapsed.Seconds()
	return p
}

func (c counts) messageBytes(w *work) uint64 {
	return (c.requestsSent+c.requestsReceived)*uint64(w.size) + (c.acksSent+c.acksReceived)*uint64(w.ackSize)
}
