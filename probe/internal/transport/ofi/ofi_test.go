//go:build cgo

package ofi

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/tcp/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func suite(tagged bool) transporttest.Suite {
	s := spec.Spec{Test: spec.SendBW, Transport: spec.OFI}
	s.Provider, s.Tagged = spec.Some("tcp"), spec.Some(tagged)
	return transporttest.Suite{Transport: New(), Base: s}
}

func TestPlain(t *testing.T) { suite(false).Run(t) }

func TestTagged(t *testing.T) { suite(true).Run(t) }
