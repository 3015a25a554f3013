package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
)

// gcPercent is half the runtime's default. The heap is a few megabytes, so a collection costs little.
const gcPercent = 50

// stayLean trades a little of the collector's time for memory, unless the environment says otherwise.
func stayLean() {
	runtime.MemProfileRate = 0 // nothing reads the profile
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}
