package nic

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPauseTimesAndStorms(t *testing.T) {
	for driver, c := range map[string]struct {
		stats map[string]uint64
		want  []Pause
	}{
		"ionic": {
			map[string]uint64{"rx_pause_1us_count": 1, "rx_pripause_3_1us_count": 2, "tx_pripause_7_1us_count": 3},
			[]Pause{{LinkMicroseconds, Receive, NoPriority, 1}, {PriorityMicroseconds, Receive, 3, 2}, {PriorityMicroseconds, Transmit, 7, 3}},
		},
		"bnxt_en": {
			map[string]uint64{"pfc_pri3_rx_duration_us": 1, "pfc_pri7_tx_duration_us": 2, "pfc_pri3_rx_transitions": 9},
			[]Pause{{PriorityMicroseconds, Receive, 3, 1}, {PriorityMicroseconds, Transmit, 7, 2}},
		},
		"older mlx5_core": {
			map[string]uint64{"tx_pause_storm_warning_events ": 1, "tx_pause_storm_error_events": 2},
			[]Pause{{StormWarnings, Transmit, NoPriority, 1}, {StormErrors, Transmit, NoPriority, 2}},
		},
		"hns3, whose unit is unknown": {map[string]uint64{"mac_rx_pause_xoff_time": 9, "mac_rx_pfc_pri3_xoff_time": 9}, nil},
	} {
		if diff := cmp.Diff(c.want, Pauses(c.stats)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", driver, diff)
		}
	}
}
