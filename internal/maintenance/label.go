package maintenance

import (
	"maps"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func isLabel(name string) bool { return strings.EqualFold(name, Label) }

// Labelled reports whether a host's labels put it in maintenance.
func Labelled(labels map[string]string) bool {
	for name, value := range labels {
		if on, err := spec.ParseBool(value); isLabel(name) && err == nil && on {
			return true
		}
	}
	return false
}

// WithoutLabel returns a host's other labels. As a target label, this one would change all the host's series.
func WithoutLabel(labels map[string]string) map[string]string {
	for name := range labels {
		if isLabel(name) {
			others := maps.Clone(labels)
			maps.DeleteFunc(others, func(name, _ string) bool { return isLabel(name) })
			return others
		}
	}
	return labels
}
