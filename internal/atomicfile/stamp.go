package atomicfile

import (
	"fmt"
	"os"
)

// Stamp changes whenever one of some files does.
func Stamp(paths []string) (stamp string) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil {
			stamp += err.Error()
		} else {
			stamp += fmt.Sprintln(path, info.Size(), info.Mode(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
