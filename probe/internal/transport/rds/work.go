package rds

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/payload"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	defaultDepth = 128
	// defaultFlight bounds a stream's bytes in flight, where no depth is asked for. It shares its
	// connection with applications, whose messages wait behind it.
	defaultFlight = 4 << 20
	maxWarmUps    = 100
)

// work is a job, with what follows from its options. Both ends derive the same.
type work struct {
	session.Job
	size    int
	verify  bool
	reads   bool // read_lat and read_bw
	writes  bool // write_lat and write_bw
	depth   int
	tasks   int
	ackSize int
	// rdmaSize is the bytes that each request of a stress test moves by RDMA.
	rdmaSize int
}

func newWork(job session.Job) work {
	s := job.Spec
	w := work{Job: job, size: int(s.MessageSize(0)), verify: s.Verify.Value, depth: s.Depth.Or(1), tasks: s.Tasks.Or(1),
		reads: s.Test == spec.ReadLat || s.Test == spec.ReadBW, writes: s.Test == spec.WriteLat || s.Test == spec.WriteBW}
	switch {
	case s.Test == spec.Stress:
		w.ackSize, w.rdmaSize = int(s.AckSize.Or(spec.DefaultAckSize)), int(s.RDMASize.Value)*s.RDMAVectors.Or(1)
	case s.Test.Bandwidth() && !s.Depth.Set:
		w.depth = min(defaultDepth, defaultFlight/w.size)
		if w.verify && w.usesRDMA() {
			w.depth = min(w.depth, rdssock.MaxTransfer/w.size)
		}
	}
	return w
}

func (w work) usesRDMA() bool { return w.reads || w.writes || w.rdmaSize > 0 }

// largestMessage is the most bytes that pass through a socket at once.
func (w work) largestMessage() int {
	if w.reads || w.writes {
		return headerSize
	}
	return max(w.size, w.ackSize, headerSize+1)
}

func (w work) buffers() rdspath.Buffers {
	flight := int64(w.tasks) * int64(w.depth) * int64(w.largestMessage()+w.ackSize)
	// Twice that, since a message holds its room until the peer's kernel has acknowledged it.
	return rdspath.Buffers{Asked: w.Spec.SocketBuffer, Message: w.largestMessage(), RoomFor: int(min(2*flight, 2*defaultFlight))}
}

// slots is how many buffers an end has for the transfers in each direction. Only payloads that are
// compared need one each.
func (w work) slots() int {
	if w.verify {
		return w.tasks * w.depth
	}
	return 1
}

// regionBytes is the memory that each socket has for RDMA: half to go out, and half to come in.
func (w work) regionBytes() int64 {
	switch {
	case w.rdmaSize > 0: // for its own requests, and for those that it acknowledges
		return 4 * int64(w.slots()) * pages(w.rdmaSize)
	case w.usesRDMA():
		return 2 * pages(w.slots()*w.size)
	}
	return 0
}

func (w work) memory() spec.Size {
	b := w.buffers()
	queued := 2 * int64(min(b.RoomFor, int(b.Asked.Or(spec.GiB))))
	return spec.Size(int64(w.tasks) * (w.regionBytes() + 2*int64(b.Message) + queued))
}

// pages rounds up to whole pages of 4 KiB, since a region's limit counts every page that it touches.
func pages(bytes int) int64 {
	const page = 4096
	return (int64(bytes) + page - 1) / page * page
}

// bounds is when posting stops.
type bounds struct {
	iterations uint64 // 0 sets no bound
	duration   time.Duration
}

// allow reports whether another message may follow that many. The first always may.
func (b bounds) allow(posted uint64, start time.Time) bool {
	return posted == 0 || ((b.iterations == 0 || posted < b.iterations) && time.Since(start) < b.duration)
}

func (w work) timed() bounds { return bounds{w.Iterations, w.Duration} }

func (w work) warmUp() bounds {
	if w.Spec.Test.Bandwidth() {
		return bounds{iterations: 1} // more could take longer to drain than the test
	}
	if w.Iterations == 0 {
		return bounds{maxWarmUps, w.Duration / 10}
	}
	return bounds{max(min(w.Iterations/10, maxWarmUps), 1), w.Duration / 10}
}

// stream tells apart the payloads of one session.
type stream uint64

const (
	streamOut stream = iota
	streamBack
	streamAck
	streamRDMA
)

func (w work) pattern(s stream) payload.Pattern { return payload.Pattern(w.Token + uint64(s)<<56) }

// fill writes the payload with that number, if it will be compared.
func (w work) fill(buffer []byte, s stream, number uint64) {
	if w.verify {
		w.pattern(s).Fill(buffer, number*uint64(len(buffer)))
	}
}

func (w work) check(buffer []byte, s stream, number uint64) error {
	if !w.verify {
		return nil
	}
	if at := w.pattern(s).Mismatch(buffer, number*uint64(len(buffer))); at >= 0 {
		return corrupt("Byte %d of a payload of %s arrived corrupted.", at, spec.Size(len(buffer)))
	}
	return nil
}

// checkRead gives the bytes of a read a moment to land. The kernel also reports a transfer as complete
// when the peer acknowledges the message behind it, which without a fence can be first.
func (w work) checkRead(ctx context.Context, buffer []byte, s stream, number uint64) error {
	const landing = 500 * time.Millisecond
	err := w.check(buffer, s, number)
	if err == nil {
		return nil
	}
	for start := time.Now(); err != nil && time.Since(start) < landing; {
		if err := pause(ctx); err != nil {
			return err
		}
		err = w.check(buffer, s, number)
	}
	return err
}

func corrupt(format string, args ...any) error {
	return spec.Fail(spec.Corrupt, spec.SidePath, format+" The link's checksums missed it, so suspect an adapter, its PCIe link or memory.", args...)
}
