package fabric

import (
	"testing"
	"time"
)

// An account travels in every ping, so its bytes are part of the peer protocol, and never change.
func TestAnAccountKeepsItsWireForm(t *testing.T) {
	const wire = 0x1f198793e70b
	want := Account{Standing: Sound, Compared: true, Loss: [windows]float64{1. / 4, 1. / 512, 1. / 1024}, Load: 0.25, RTT: 800 * time.Nanosecond}
	if got := want.Pack(); got != wire {
		t.Errorf("it is written as %#x, and an earlier release expects %#x", got, uint64(wire))
	}
	if got, ok := UnpackAccount(wire); !ok || got != want {
		t.Errorf("it is read as %+v, want %+v", got, want)
	}
}
