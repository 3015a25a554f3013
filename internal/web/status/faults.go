package status

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var directions = map[fabric.Direction]string{fabric.In: " inbound", fabric.Out: " outbound", fabric.Both: " both ways"}

// tense says whether a fault lasts, or has ended.
type tense bool

const present, past tense = false, true

func (t tense) of(lasting, ended string) string {
	if t == past {
		return ended
	}
	return lasting
}

// symptom continues a sentence whose subject is the port.
func symptom(f fabric.Fault, t tense) string {
	way, is, has, loses := directions[f.Direction], t.of("is", "was"), t.of("has", "had"), t.of("loses", "lost")
	if f.Bursts > 0 {
		return fmt.Sprintf("%s pings%s in bursts: %d %s, the latest of %s", loses, way, f.Bursts, t.of("so far", "in all"), percent(f.LossRatio))
	}
	switch f.Cause {
	case fabric.Vanished:
		return t.of("was in use, and has gone from its host", "was gone from its host")
	case fabric.Down:
		return is + " down"
	case fabric.NoAddress:
		return t.of("is active, but lacks", "was active, but lacked") + " the address that probes use"
	case fabric.Blocked:
		return t.of("is blocked: it is active, but its sends do not complete", "was blocked: it was active, but its sends did not complete")
	case fabric.Corrupt:
		return t.of("changes", "changed") + " payloads"
	case fabric.NoAnswer:
		return fmt.Sprintf("%s silent%s: no ping %s through", is, way, t.of("gets", "got"))
	case fabric.MTU:
		if f.ExpectedMTU > 0 {
			return fmt.Sprintf("%s an MTU of %d, where %d is expected", has, f.MTU, f.ExpectedMTU)
		}
		return fmt.Sprintf("%s pings of a full MTU%s, while small ones %s", loses, way, t.of("pass", "passed"))
	case fabric.Paths:
		return fmt.Sprintf("%s some flows%s while others %s: %s of its pings", loses, way, t.of("pass", "passed"), percent(f.LossRatio))
	case fabric.Loss, fabric.LightLoss:
		return fmt.Sprintf("%s %s of its pings%s", loses, percent(f.LossRatio), way)
	case fabric.Rate:
		if f.Declared {
			return fmt.Sprintf("%s at %s, where %s is expected", t.of("runs", "ran"), bandwidth(f.Rate), bandwidth(f.ExpectedRate))
		}
		return fmt.Sprintf("%s at %s, and its peers at %s", t.of("runs", "ran"), bandwidth(f.Rate), bandwidth(f.ExpectedRate))
	case fabric.Latency:
		seconds := func(s float64) string { return roundTrip(time.Duration(s * float64(time.Second))) }
		return fmt.Sprintf("%s round trips of %s or more, and its peers of %s", has, seconds(f.RTT), seconds(f.PeersRTT))
	}
	return fmt.Sprintf("%s the module %s with %s", t.of("fails", "failed"), f.Module, f.Reason)
}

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
	fabric.Failed:    "Click one of its failing pairs to run that probe.",
}

func stalledReader(s fabric.StalledReader, r fabric.Report) string {
	reader := "The program"
	if s.PID > 0 {
		reader = fmt.Sprintf("Process %d (%s)", s.PID, s.Process)
	}
	return fmt.Sprintf("%s on RDS port %s of this host has not read for %s.", reader, netip.AddrPortFrom(s.Address, s.Port), age(r.Time.Sub(s.Since)))
}

// portCard is the verdict on one of this host's ports.
type portCard struct {
	look
	Name, Text string
}

func portCards(r fabric.Report) (cards []portCard) {
	for _, v := range r.Ports {
		card := portCard{looks[fabric.Failing], v.ID().String(), ""}
		switch {
		case v.ReachesNobody:
			card.look, card.Text = looks[fabric.Untested], "has no verdict: it reaches no peer, and nothing shows which side is at fault"
		case v.Healthy == nil && v.State != spec.StateActive && v.State != "":
			card.look, card.Text = looks[fabric.Untested], fmt.Sprintf("has no verdict: its state is %s, and nothing shows whether it should be active", v.State)
		case v.Healthy == nil:
			card.look, card.Text = looks[fabric.Waiting], "has no verdict: there is no fresh evidence"
		case v.Congested:
			card.look, card.Text = looks[fabric.Passing], "is healthy, and congested: it drops pings under a job's load"
		case *v.Healthy:
			card.look, card.Text = looks[fabric.Passing], "is healthy"
		case v.SharedWith != nil:
			card.Text = fmt.Sprintf("or %s %s, since %s", v.SharedWith, symptom(v.Fault, present), clock(v.Since, r.Time))
		default:
			card.Text = fmt.Sprintf("%s, since %s", symptom(v.Fault, present), clock(v.Since, r.Time))
		}
		if v.Cause == fabric.LightLoss {
			card.look = looks[fabric.Untested]
		}
		cards = append(cards, card)
	}
	return cards
}

// leftOutCards has one for each reason, since a switch's representors can be hundreds.
func leftOutCards(r fabric.Report) (cards []portCard) {
	names := map[spec.LeftOut][]string{}
	for _, p := range r.LeftOut {
		names[p.Reason] = append(names[p.Reason], p.String())
	}
	for _, reason := range slices.Sorted(maps.Keys(names)) {
		text := "is left out: it "
		if len(names[reason]) > 1 {
			text = "are left out: each "
		}
		cards = append(cards, portCard{looks[fabric.Skipped], some(names[reason]), text + reason.Explain()})
	}
	return cards
}

func maintenanceNotice(r fabric.Report) string {
	switch m := r.Maintenance; {
	case m == nil:
		return ""
	case m.Label:
		return "This host is in maintenance, by its label in the peer list."
	default:
		return "This host is in maintenance until " + clock(m.Until, r.Time) + " UTC."
	}
}
