package status

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

var directions = map[fabric.Direction]string{fabric.In: " inbound", fabric.Out: " outbound", fabric.Both: " both ways"}

// symptom continues a sentence whose subject is the port.
func symptom(f fabric.Fault) string {
	way := directions[f.Direction]
	if f.Bursts > 0 {
		return fmt.Sprintf("loses pings%s in bursts: %d so far, the latest of %s", way, f.Bursts, percent(f.LossRatio))
	}
	switch f.Cause {
	case fabric.Vanished:
		return "was in use, and has gone from its host"
	case fabric.Down:
		return "is down"
	case fabric.NoAddress:
		return "is active, but lacks the address that probes use"
	case fabric.Blocked:
		return "is blocked: it is active, but its sends do not complete"
	case fabric.Corrupt:
		return "changes payloads"
	case fabric.NoAnswer:
		return "is silent" + way + ": no ping gets through"
	case fabric.MTU:
		if f.ExpectedMTU > 0 {
			return fmt.Sprintf("has an MTU of %d, where %d is expected", f.MTU, f.ExpectedMTU)
		}
		return "loses pings of a full MTU" + way + ", while small ones pass"
	case fabric.Paths:
		return fmt.Sprintf("loses some flows%s while others pass: %s of its pings", way, percent(f.LossRatio))
	case fabric.Loss, fabric.LightLoss:
		return fmt.Sprintf("loses %s of its pings%s", percent(f.LossRatio), way)
	case fabric.Rate:
		if f.Declared {
			return fmt.Sprintf("runs at %s, where %s is expected", bandwidth(f.Rate), bandwidth(f.ExpectedRate))
		}
		return fmt.Sprintf("runs at %s, and its peers at %s", bandwidth(f.Rate), bandwidth(f.ExpectedRate))
	case fabric.Latency:
		seconds := func(s float64) string { return roundTrip(time.Duration(s * float64(time.Second))) }
		return fmt.Sprintf("has round trips of %s or more, and its peers of %s", seconds(f.RTT), seconds(f.PeersRTT))
	}
	return fmt.Sprintf("fails the module %s with %s", f.Module, f.Reason)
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
		case v.Healthy == nil:
			card.look, card.Text = looks[fabric.Waiting], "has no verdict: there is no fresh evidence"
		case v.Congested:
			card.look, card.Text = looks[fabric.Passing], "is healthy, and congested: it drops pings under a job's load"
		case *v.Healthy:
			card.look, card.Text = looks[fabric.Passing], "is healthy"
		case v.SharedWith != nil:
			card.Text = fmt.Sprintf("or %s %s, since %s", v.SharedWith, symptom(v.Fault), clock(v.Since, r.Time))
		default:
			card.Text = fmt.Sprintf("%s, since %s", symptom(v.Fault), clock(v.Since, r.Time))
		}
		if v.Cause == fabric.LightLoss {
			card.look = looks[fabric.Untested]
		}
		cards = append(cards, card)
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
