//go:build cgo

package probe

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestEveryTransportIsAdded(t *testing.T) {
	a := New(Options{})
	defer a.Close()
	for _, transport := range spec.Transports() {
		if a.env.Transports[transport] == nil {
			t.Errorf("addTransports lacks %s", transport)
		}
	}
	for _, transport := range spec.Ping.Transports() {
		if a.pingers[transport] == nil {
			t.Errorf("addTransports lacks a pinger for %s", transport)
		}
	}
}
