package nic

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func TestPauses(t *testing.T) {
	want := []Pause{{LinkFrames, Receive, NoPriority, 1}, {PriorityFrames, Receive, 3, 2}, {PriorityFrames, Transmit, 7, 3}}
	for driver, stats := range map[string]map[string]uint64{
		"mlx5_core": {"rx_pause_ctrl_phy": 1, "rx_prio3_pause": 2, "tx_prio7_pause": 3, "rx_prio3_pause_transition": 9, "rx_global_pause": 9},
		"mlx4_en":   {"rx_pause": 1, "rx_pause_prio_3": 2, "tx_pause_prio_7": 3},
		"ice":       {"link_xoff_rx.nic": 1, "rx_priority_3_xoff.nic": 2, "tx_priority_7_xoff.nic": 3, "rx_priority_3_xon.nic": 9},
		"i40e":      {"port.link_xoff_rx": 1, "port.rx_priority_3_xoff_rx": 2, "port.tx_priority_7_xoff_tx": 3, "port.link_xon_rx": 9},
		"bnxt_en":   {"rx_pause_frames": 1, "rx_pfc_ena_frames_pri3": 2, "tx_pfc_ena_frames_pri7": 3, "rx_pfc_frames": 9},
		"hns3":      {"mac_rx_mac_pause_num": 1, "mac_rx_pfc_pri3_pkt_num": 2, "mac_tx_pfc_pri7_pkt_num": 3},
		"ionic":     {"frames_rx_pause": 1, "frames_rx_pri_3": 2, "frames_tx_pri_7": 3, "frames_rx_pripause": 9},
		"old i40e":  {"port.link_xoff_rx": 1, "port.rx_priority_3_xoff": 2, "port.tx_priority_7_xoff": 3, "port.rx_priority_3_xon_2_xoff": 9},
		"two names": {"rx_pause": 1, "rx_pause_frames": 9, "rx_prio3_pause": 2, "tx_prio7_pause": 3},
	} {
		if diff := cmp.Diff(want, Pauses(stats)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", driver, diff)
		}
	}
}

func TestStatistics(t *testing.T) {
	if stats, err := Statistics("lo"); len(stats) > 0 || err != nil {
		t.Errorf("loopback has no statistics, and that is no error: got %v, %v", stats, err)
	}
	if _, err := Statistics("no-such-nic"); !errors.Is(err, unix.ENODEV) {
		t.Errorf("a missing interface: got %v", err)
	}
}
