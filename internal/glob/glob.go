// Package glob matches the patterns of exclude_devices.
package glob

import (
	"path"
	"slices"
	"strconv"
)

// Any reports whether name matches one of the patterns, as in [path.Match]. A malformed one matches nothing.
func Any(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// Port reports whether one of the patterns matches a port, as device/port, or its device.
func Port(patterns []string, device string, number int) bool {
	return Any(patterns, device) || Any(patterns, device+"/"+strconv.Itoa(number))
}
