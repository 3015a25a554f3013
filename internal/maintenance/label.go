package maintenance

import (
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// IsLabel reports whether a name is [Label], in any letter case.
func IsLabel(name string) bool { return strings.EqualFold(name, Label) }

// Labelled reports whether a host's labels put it in maintenance.
func Labelled(labels map[string]string) bool {
	for name, value := range labels {
		if on, err := spec.ParseBool(value); IsLabel(name) && err == nil && on {
			return true
		}
	}
	return false
}
