package phrase

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

func TestEvidence(t *testing.T) {
	low := func(lane int, watts float64) fabric.Warning {
		return fabric.Warning{Sign: fabric.ReceivePowerLow, Lane: lane, Value: watts}
	}
	recurring := fabric.Warning{Sign: fabric.ErrorsRecur, Counter: fabric.CRCErrors, Value: 1500}
	for want, clues := range map[string]fabric.Clues{
		"": {},
		"Uncorrectable FEC blocks +1,204. Receive power is low on lane 2 (-11.3 dBm).": {
			Errors: fabric.Errors{fabric.UncorrectableBlocks: 1204}, Warnings: []fabric.Warning{low(2, 7.41e-5)}},
		"The adapter says: no cable. Receive power is low on lane 1 (no light) and lane 3 (-20.0 dBm).": {
			DownReason: "no_cable", Warnings: []fabric.Warning{low(1, 0), low(3, 1e-5)}},
		"CRC errors keep coming: 1,500 in 15 min. The bit error rate is about 2.3e-06, and the limit 1e-07.": {
			Warnings: []fabric.Warning{recurring, {Sign: fabric.BitErrorRateHigh, Value: 2.34e-6, Limit: 1e-7}}},
		"CRC errors +9. Symbol errors at the switch +3. Link downs +1.": {
			Errors:   fabric.Errors{fabric.TransmitDiscards: 99, fabric.LinkDowns: 1, fabric.SwitchSymbolErrors: 3, fabric.CRCErrors: 9},
			Warnings: []fabric.Warning{recurring}},
	} {
		if got := Evidence(clues); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEveryCounterHasWords(t *testing.T) {
	for _, counter := range fabric.ErrorCounters {
		if counters[counter] == "" {
			t.Errorf("%s has none", counter)
		}
	}
}
