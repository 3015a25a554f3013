package phrase

import (
	"fmt"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

var directions = map[fabric.Direction]string{fabric.In: " inbound", fabric.Out: " outbound", fabric.Both: " both ways"}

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
		return t.Of("changes", "changed") + " payloads"
	case fabric.NoAnswer:
		return fmt.Sprintf("%s silent%s: no ping %s through", is, way, t.Of("gets", "got"))
	case fabric.MTU:
		if f.ExpectedMTU > 0 {
			return fmt.Sprintf("%s an MTU of %d, where %d is expected", has, f.MTU, f.ExpectedMTU)
		}
		return fmt.Sprintf("%s pings of a full MTU%s, while small ones %s", loses, way, t.Of("pass", "passed"))
	case fabric.Paths:
		return fmt.Sprintf("%s some flows%s while others %s: %s of its pings", loses, way, t.Of("pass", "passed"), Percent(f.LossRatio))
	case fabric.Loss, fabric.LightLoss:
		return fmt.Sprintf("%s %s of its pings%s", loses, Percent(f.LossRatio), way)
	case fabric.Rate:
		if f.Declared {
			return fmt.Sprintf("%s at %s, where %s is expected", t.Of("runs", "ran"), Bandwidth(f.Rate), Bandwidth(f.ExpectedRate))
		}
		return fmt.Sprintf("%s at %s, and its peers at %s", t.Of("runs", "ran"), Bandwidth(f.Rate), Bandwidth(f.ExpectedRate))
	case fabric.Latency:
		seconds := func(s float64) string { return RoundTrip(time.Duration(s * float64(time.Second))) }
		return fmt.Sprintf("%s round trips of %s or more, and its peers of %s", has, seconds(f.RTT), seconds(f.PeersRTT))
	}
	return fmt.Sprintf("%s the module %s with %s", t.Of("fails", "failed"), f.Module, f.Reason)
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
}
