//go:build cgo

package verbs

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestOnlyIWARPOpensTheQPOfAReader(t *testing.T) {
	for layer, want := range map[spec.LinkLayer]ibverbs.Access{spec.RoCE: 0, spec.InfiniBand: 0, spec.IWARP: ibverbs.RemoteRead | ibverbs.RemoteWrite} {
		e := end{work: verbsloop.Work{Spec: spec.Spec{Test: spec.ReadLat, Transport: spec.RC}, Initiator: true}}
		if e.binding.Port.LinkLayer = layer; e.qpAccess() != want || e.remoteAccess() != 0 {
			t.Errorf("on %s the QP allows %#x and its regions %#x, want %#x and 0", layer, e.qpAccess(), e.remoteAccess(), want)
		}
	}
}
