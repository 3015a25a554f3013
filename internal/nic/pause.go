package nic

import (
	"strconv"
	"strings"
)

// Kind is what a flow-control statistic counts.
type Kind uint8

// The kinds. Those of a priority and those of the whole link can overlap, so they are never added.
const (
	LinkFrames           Kind = iota // pause frames for the whole link
	LinkMicroseconds                 // time that the whole link was paused
	LinkDiscards                     // packets dropped for want of buffer
	PriorityFrames                   // PFC frames that pause one priority
	PriorityMicroseconds             // time that one priority was paused
	PriorityDiscards                 // packets of one priority dropped for want of buffer
	StormWarnings                    // times that the NIC kept pausing the switch past its lower limit
	StormErrors                      // times that it did so past its upper limit, and stopped
)

// Direction says which way the counted frames or packets went. A pause frame
// that is received holds this host back; one that is transmitted holds the switch back.
type Direction string

// The directions.
const (
	Receive  Direction = "receive"
	Transmit Direction = "transmit"
)

// NoPriority is the priority of a statistic of the whole link.
const NoPriority = -1

// Pause is one flow-control statistic, free of its driver's spelling.
type Pause struct {
	Kind      Kind
	Direction Direction
	Priority  int // 0 to 7, or NoPriority
	Value     uint64
}

// spellings holds the drivers' names, with <d> for rx or tx and <p> for the
// priority. Intel's XON frames end a pause, so only XOFF counts.
var spellings = [...][]string{
	LinkFrames: {
		"<d>_pause_ctrl_phy",    // mlx5_core
		"<d>_pause",             // mlx4_en
		"link_xoff_<d>.nic",     // ice
		"port.link_xoff_<d>",    // i40e
		"<d>_pause_frames",      // bnxt_en
		"mac_<d>_mac_pause_num", // hns3
		"frames_<d>_pause",      // ionic
	},
	PriorityFrames: {
		"<d>_prio<p>_pause",              // mlx5_core
		"<d>_pause_prio_<p>",             // mlx4_en
		"<d>_priority_<p>_xoff.nic",      // ice
		"port.<d>_priority_<p>_xoff_<d>", // i40e
		"port.<d>_priority_<p>_xoff",     // older i40e
		"<d>_pfc_ena_frames_pri<p>",      // bnxt_en
		"mac_<d>_pfc_pri<p>_pkt_num",     // hns3
		"frames_<d>_pri_<p>",             // ionic
	},
	// hns3 has pause times too, named *_xoff_time, but its source does not give their unit.
	LinkMicroseconds: {
		"<d>_global_pause_duration", // mlx5_core
		"<d>_pause_1us_count",       // ionic, received only
	},
	PriorityMicroseconds: {
		"<d>_prio<p>_pause_duration", // mlx5_core
		"pfc_pri<p>_<d>_duration_us", // bnxt_en
		"<d>_pripause_<p>_1us_count", // ionic
	},
	// The rest are mlx5_core's alone. Its older releases end the name of the storm warnings with a space.
	LinkDiscards:     {"<d>_discards_phy"},
	PriorityDiscards: {"<d>_prio<p>_discards"},
	StormWarnings:    {"<d>_pause_storm_warning_events", "<d>_pause_storm_warning_events "},
	StormErrors:      {"<d>_pause_storm_error_events"},
}

// wanted is one statistic with all of its spellings.
type wanted struct {
	Pause
	names []string
}

var shortList = expand()

func expand() (list []wanted) {
	for kind, patterns := range spellings {
		priorities := []int{NoPriority}
		if strings.Contains(patterns[0], "<p>") {
			priorities = []int{0, 1, 2, 3, 4, 5, 6, 7}
		}
		for _, direction := range []Direction{Receive, Transmit} {
			for _, priority := range priorities {
				w := wanted{Pause: Pause{Kind: Kind(kind), Direction: direction, Priority: priority}}
				for _, pattern := range patterns {
					name := strings.ReplaceAll(pattern, "<d>", string(direction[0])+"x")
					w.names = append(w.names, strings.ReplaceAll(name, "<p>", strconv.Itoa(priority)))
				}
				list = append(list, w)
			}
		}
	}
	return list
}

// Pauses picks the flow-control statistics out of all of a NIC's. Each comes at most once.
func Pauses(stats map[string]uint64) []Pause {
	var found []Pause
	for _, w := range shortList {
		for _, name := range w.names {
			if value, ok := stats[name]; ok {
				w.Value = value
				found = append(found, w.Pause)
				break
			}
		}
	}
	return found
}
