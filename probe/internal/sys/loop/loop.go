//go:build cgo

package loop

// #cgo CFLAGS: -Wall -Wextra -Werror -Wno-unused-parameter
// #include "loop.h"
import "C"

import (
	"context"
	"math"
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// maxSamples is how many round trips are kept. A longer run keeps a uniform sample of that many.
const maxSamples = 1 << 20

// Bounds says when a loop stops.
type Bounds struct {
	Iterations uint64 // 0 sets no bound
	Duration   time.Duration
	Silence    time.Duration
	Samples    bool // it times round trips
}

// Loop owns a struct loop of loop.h, outside the Go heap.
type Loop struct {
	memory *Buffer
	c      *C.struct_loop
	clock  clock
}

// New returns a Loop that must be closed.
func New(b Bounds) (*Loop, error) {
	if b.Iterations == 0 {
		b.Iterations = math.MaxUint64
	}
	capacity := uint64(0)
	if b.Samples {
		capacity = min(b.Iterations, maxSamples)
	}
	memory, err := NewBuffer(C.sizeof_struct_loop+int(capacity)*8, AnyNode)
	if err != nil {
		return nil, err
	}
	l := &Loop{memory: memory, c: (*C.struct_loop)(memory.Pointer()), clock: readClock()}
	*l.c = C.struct_loop{
		iterations: C.uint64_t(b.Iterations), duration: l.ticks(b.Duration), silence: l.ticks(b.Silence),
		ticks_per_ms: l.ticks(time.Millisecond), capacity: C.uint64_t(capacity), min: math.MaxUint64, random: C.uint64_t(rand.Uint64()),
	}
	if capacity > 0 {
		l.c.samples = (*C.uint64_t)(unsafe.Add(memory.Pointer(), C.sizeof_struct_loop))
	}
	if l.clock.counter {
		l.c.use_counter = 1
	}
	return l, nil
}

// Pointer returns the struct loop, for the C code of another package.
func (l *Loop) Pointer() unsafe.Pointer { return unsafe.Pointer(l.c) }

// Close frees the Loop. Closing twice is safe.
func (l *Loop) Close() error { return l.memory.Close() }

// Run calls body on a thread of its own, placed as asked. The loop's deadline is that of ctx, and its
// cancel flag is set when ctx ends. Run returns the cores that the thread kept busy.
func (l *Loop) Run(ctx context.Context, place Placement, body func()) (cores float64, err error) {
	l.c.deadline = math.MaxUint64
	if deadline, ok := ctx.Deadline(); ok {
		l.c.deadline = C.loop_now(l.c) + l.ticks(max(0, time.Until(deadline)))
	}
	flagged := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		atomic.StoreUint32((*uint32)(unsafe.Pointer(&l.c.cancel)), 1)
		close(flagged)
	})
	defer func() {
		if !stop() {
			<-flagged // the flag's memory must outlive the store
		}
	}()
	return onThread(place, body)
}

// Duration converts the loop's ticks.
func (l *Loop) Duration(ticks uint64) time.Duration {
	return time.Duration(math.Round(float64(ticks) * l.clock.nanosPerTick))
}

func (l *Loop) ticks(d time.Duration) C.uint64_t {
	return C.uint64_t(float64(d) / l.clock.nanosPerTick)
}

// RoundTrips returns what the loop sampled, or nil for nothing.
func (l *Loop) RoundTrips() *spec.RoundTrips {
	samples := make([]time.Duration, min(l.c.count, l.c.capacity))
	if len(samples) == 0 {
		return nil
	}
	for i, ticks := range unsafe.Slice(l.c.samples, len(samples)) {
		samples[i] = l.Duration(uint64(ticks))
	}
	r := spec.NewRoundTrips(samples)
	r.Count, r.Sum, r.Min, r.Max = uint64(l.c.count), l.Duration(uint64(l.c.sum)), l.Duration(uint64(l.c.min)), l.Duration(uint64(l.c.max))
	return r
}
