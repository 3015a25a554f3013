package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
)

const (
	// gcPercent is half the runtime's default. The heap is a few megabytes, so a collection costs little.
	gcPercent = 50
	// memoryLimit makes the runtime collect sooner under large input. It leaves room, within 256 MB,
	// for the program's code and the C libraries. Registered buffers are not the runtime's.
	memoryLimit = 160 << 20
)

// stayLean trades a little of the collector's time for memory, unless the environment says otherwise.
func stayLean(gcPercent int, memoryLimit int64) {
	runtime.MemProfileRate = 0 // nothing reads the profile
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memoryLimit)
	}
}
