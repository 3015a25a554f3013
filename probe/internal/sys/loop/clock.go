//go:build cgo

package loop

/*
#include "loop.h"

// A reading of both clocks at one moment: of a few tries, the one that was least interrupted.
static void loop_pair(uint64_t *ticks, uint64_t *nanos)
{
	uint64_t best = UINT64_MAX;
	for (int i = 0; i < 8; i++) {
		uint64_t before = loop_counter(), now = loop_monotonic(), took = loop_counter() - before;
		if (took < best) {
			best = took;
			*ticks = before + took / 2;
			*nanos = now;
		}
	}
}
*/
import "C"

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// calibration is the least time between the two readings that give the counter's rate. Each is
// good to some tens of nanoseconds, so the rate is good to some ten parts in a million.
const calibration = 2 * time.Millisecond

type clock struct {
	counter      bool
	nanosPerTick float64
}

// readClock uses the processor's counter only where the kernel offers it as a clock: it has then checked
// that the counter is steady and the same on all cores. It is cheaper to read than the kernel's clock.
var readClock = sync.OnceValue(func() clock {
	source, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/available_clocksource")
	stable := map[string]string{"amd64": "tsc", "arm64": "arch_sys_counter"}[runtime.GOARCH]
	if !slices.Contains(strings.Fields(string(source)), stable) {
		return clock{nanosPerTick: 1}
	}
	var ticks, nanos [2]C.uint64_t
	C.loop_pair(&ticks[0], &nanos[0])
	time.Sleep(calibration)
	C.loop_pair(&ticks[1], &nanos[1])
	// A counter of some tens of megahertz is too coarse to be calibrated in so short a time.
	if ticks[1] <= ticks[0] || ticks[1]-ticks[0] < (nanos[1]-nanos[0])/2 {
		return clock{nanosPerTick: 1}
	}
	return clock{counter: true, nanosPerTick: float64(nanos[1]-nanos[0]) / float64(ticks[1]-ticks[0])}
})
