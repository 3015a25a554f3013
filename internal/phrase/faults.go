package phrase

import (
	"cmp"
	"fmt"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

var directions = map[fabric.Direction]string{fabric.In: " inbound", fabric.Out: " outbound", fabric.Both: " both ways"}

// Way continues a sentence with a direction, after a space. It is empty where that is not known.
func Way(d fabric.Direction) string { return directions[d] }

// Tense says whether a fault lasts, or has ended.
type Tense bool

// The tenses.
const (
	Present Tense = false
	Past    Tense = true
)

// Of chooses the words that fit.
func (t Tense) Of(lasting, ended string) string {
	if t == Past {
		return ended
	}
	return lasting
}

// Symptom continues a sentence whose subject is the port.
func Symptom(f fabric.Fault, t Tense) string {
	way, is, has, loses := directions[f.Direction], t.Of("is", "was"), t.Of("has", "had"), t.Of("loses", "lost")
	if f.Bursts > 0 {
		return fmt.Sprintf("%s pings%s in bursts: %d %s, the latest of %s", loses, way, f.Bursts, t.Of("so far", "in all"), Percent(f.LossRatio))
	}
	switch f.Cause {
	case fabric.Vanished:
		return t.Of("was in use, and has gone from its host", "was gone from its host")
	case fabric.Down:
		return is + " down"
	case fabric.NoAddress:
		return t.Of("is active, but lacks", "was active, but lacked") + " the address that probes use"
	case fabric.Blocked:
		return t.Of("is blocked: it is active, but its sends do not complete", "was blocked: it was active, but its sends did not complete")
	case fabric.Corrupt:
		return t.Of("corrupts", "corrupted") + " payloads"
	case fabric.NoAnswer:
		return fmt.Sprintf("%s silent%s: no ping %s through", is, way, t.Of("gets", "got"))
	case fabric.MTU:
		if f.ExpectedMTU > 0 && !f.Declared {
			return fmt.Sprintf("%s an MTU of %d, and its peers of %d", has, f.MTU, f.ExpectedMTU)
		}
		if f.ExpectedMTU > 0 {
			return fmt.Sprintf("%s an MTU of %d, where %d is expected", has, f.MTU, f.ExpectedMTU)
		}
		if f.LossRatio == 0 {
			return has + " too small an MTU"
		}
		return fmt.Sprintf("%s pings of a full MTU%s, while small ones %s", loses, way, t.Of("pass", "passed"))
	case fabric.Paths:
		return fmt.Sprintf("%s some flows%s while others %s: %s of its pings", loses, way, t.Of("pass", "passed"), Percent(f.LossRatio))
	case fabric.Loss, fabric.LightLoss:
		if f.LossRatio == 0 { // a stored series may lack the figure
			return loses + " pings" + way
		}
		return fmt.Sprintf("%s %s of its pings%s", loses, Percent(f.LossRatio), way)
	case fabric.Rate:
		if f.ExpectedRate == 0 {
			return t.Of("runs", "ran") + " under its expected rate"
		}
		if f.Declared {
			return fmt.Sprintf("%s at %s, where %s is expected", t.Of("runs", "ran"), Bandwidth(f.Rate), Bandwidth(f.ExpectedRate))
		}
		return fmt.Sprintf("%s at %s, and its peers at %s", t.Of("runs", "ran"), Bandwidth(f.Rate), Bandwidth(f.ExpectedRate))
	case fabric.Latency:
		if f.PeersRTT == 0 {
			return has + " far longer round trips than its peers"
		}
		seconds := func(s float64) string { return RoundTrip(time.Duration(s * float64(time.Second))) }
		return fmt.Sprintf("%s round trips of %s or more, and its peers of %s", has, seconds(f.RTT), seconds(f.PeersRTT))
	case fabric.LowBandwidth:
		return lowBandwidth(f)
	case fabric.Missing:
		return is + " missing"
	case fabric.BadSignal:
		return t.Of("shows", "showed") + " physical errors"
	case fabric.Miswired:
		return is + " not cabled as the map says"
	case fabric.Unrecorded:
		return "had a fault too brief for a scrape to show its cause"
	}
	if f.Module == "" {
		return fmt.Sprintf("%s a test with %s", t.Of("fails", "failed"), cmp.Or(f.Reason, "a fault of the fabric"))
	}
	return fmt.Sprintf("%s the module %s with %s", t.Of("fails", "failed"), f.Module, f.Reason)
}

func lowBandwidth(f fabric.Fault) string {
	text := "carries " + Bandwidth(f.Bandwidth) + directions[f.Direction]
	if f.Rate > 0 {
		text += fmt.Sprintf(", %s of its rate", Percent(f.Bandwidth/f.Rate))
	}
	if f.PeersBandwidth > f.Bandwidth {
		text += ", where others carry " + Bandwidth(f.PeersBandwidth)
	}
	return text
}

// Remedy says where to look.
func Remedy(c fabric.Cause) string { return remedies[c] }

const checkCable = "Check its cable and its switch port."

var remedies = map[fabric.Cause]string{
	fabric.Vanished:  "Read dmesg and lspci there for an adapter that fell off the bus, or a driver that was unloaded.",
	fabric.Down:      "Check its cable, its switch port and, on InfiniBand, the subnet manager.",
	fabric.NoAddress: "Check the address of its interface, and gid_index.",
	fabric.Blocked:   "Look for lasting PFC pause from its switch port.",
	fabric.Corrupt:   "Suspect its adapter, the PCIe link or memory.",
	fabric.NoAnswer:  "Check its cable, its switch port and any firewall rules.",
	fabric.MTU:       "Check the MTU of its interface and of its switch port.",
	fabric.Paths:     "Suspect one member of its bond, or one uplink of its switch.",
	fabric.Loss:      checkCable,
	fabric.LightLoss: checkCable,
	fabric.Rate:      "Reseat or replace its cable, and check the speed of its switch port.",
	fabric.Latency:   "Look for queueing or pauses at its switch port.",
	fabric.Failed:    "Run that probe by hand, to see each step.",

	fabric.Missing: `Look for the adapter with lspci, and for a port that was never cabled. ` +
		`If the host should have fewer ports, declare that under "expect".`,
	fabric.LowBandwidth: "Check the speed and width of its adapter's PCIe link, and the pauses and discards at its switch port.",
	fabric.BadSignal:    "Clean, reseat or replace its cable and modules.",
	fabric.Miswired:     "Move the cable, or correct the map.",
}
