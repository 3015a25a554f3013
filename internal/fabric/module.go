package fabric

import "time"

// Module is the transceiver, or the end of a cable, that is plugged into an interface. A figure that it does not measure is nil.
type Module struct {
	Netdev string    `json:"netdev"`
	Vendor string    `json:"vendor,omitempty"`
	Part   string    `json:"part,omitempty"`
	Serial string    `json:"serial,omitempty"`
	Seen   time.Time `json:"seen"`

	Temperature *float64 `json:"temperature_celsius,omitempty"`
	Lanes       []Lane   `json:"lanes,omitempty"`

	TemperatureThresholds Thresholds `json:"temperature_thresholds_celsius,omitzero"`
	ReceiveThresholds     Thresholds `json:"receive_thresholds_watts,omitzero"`
	TransmitThresholds    Thresholds `json:"transmit_thresholds_watts,omitzero"`
}

// Lane is the optical power of one lane.
type Lane struct {
	// Number counts from 1, as the specifications and ethtool do.
	Number   int      `json:"lane"`
	Receive  *float64 `json:"receive_watts,omitempty"`
	Transmit *float64 `json:"transmit_watts,omitempty"`
}

// Thresholds are a module's own. They are zero where it has none.
type Thresholds struct {
	LowAlarm    float64 `json:"low_alarm"`
	LowWarning  float64 `json:"low_warning"`
	HighWarning float64 `json:"high_warning"`
	HighAlarm   float64 `json:"high_alarm"`
}

// Known reports whether the thresholds leave a range to be in.
func (t Thresholds) Known() bool { return t.LowWarning < t.HighWarning }

// NoLight is -30 dBm, in watts. A lane with no more than this is dark.
const NoLight = 1e-6

// warnings returns the readings that are beyond the module's own warning thresholds.
// A link that has its full rate does not use the lanes that are dark, so those count only with lanesMissing.
func (m Module) warnings(lanesMissing bool) (found []Warning) {
	check := func(lane int, reading *float64, t Thresholds, low, high Sign) {
		switch {
		case reading == nil || !t.Known() || lane > 0 && *reading <= NoLight && !lanesMissing:
		case *reading < t.LowWarning:
			found = append(found, Warning{Sign: low, Netdev: m.Netdev, Lane: lane, Value: *reading, Limit: t.LowWarning})
		case *reading > t.HighWarning:
			found = append(found, Warning{Sign: high, Netdev: m.Netdev, Lane: lane, Value: *reading, Limit: t.HighWarning})
		}
	}
	for _, lane := range m.Lanes {
		check(lane.Number, lane.Receive, m.ReceiveThresholds, ReceivePowerLow, ReceivePowerHigh)
	}
	for _, lane := range m.Lanes {
		check(lane.Number, lane.Transmit, m.TransmitThresholds, TransmitPowerLow, TransmitPowerHigh)
	}
	check(0, m.Temperature, m.TemperatureThresholds, ModuleCold, ModuleHot)
	return found
}
