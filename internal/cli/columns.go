package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// column is one column of the table. It is shown only if some row has a cell in it.
type column struct {
	title string
	text  bool // aligned left, unlike a figure
	cell  func(row) string
}

const halfTitle = "P50/2"

var columns = []column{
	{"TARGET", true, func(r row) string { return r.Target.String() }},
	{"PORT", true, func(r row) string { return withGID(localPort(r.Result), r.Route.GID) }},
	{"PEER PORT", true, func(r row) string {
		return withGID(spec.PortID{Device: r.Route.PeerDevice, Number: r.Route.PeerPort}, r.Route.PeerGID)
	}},
	{"VIA", true, func(r row) string { return cmp.Or(string(r.Route.RDSTransport), r.Route.Provider) }},
	{"TOS", false, func(r row) string { return when(r.Route.RDSTransport != "", strconv.Itoa(r.Route.TOS)) }},
	{"SIZE", false, func(r row) string { return when(r.size() > 0, r.size().String()) }},
	{"RESULT", true, outcome},
	{"BANDWIDTH", false, ofThroughput(func(_ row, t spec.Throughput) string { return formatBandwidth(t.BytesPerSecond) })},
	{"OF LINK", false, ofThroughput(shareOfLink)},
	{"MSG/S", false, ofThroughput(func(_ row, t spec.Throughput) string { return formatCount(t.MessagesPerSecond) })},
	{"SAMPLES", false, func(r row) string {
		if r.RTT == nil {
			return ""
		}
		return strconv.FormatUint(r.RTT.Count, 10)
	}},
	{"MIN", false, quantile(0)},
	{"P50", false, quantile(0.5)},
	{"P90", false, quantile(0.9)},
	{"P99", false, quantile(0.99)},
	{"MAX", false, quantile(1)},
	{"MEAN", false, ofRTT((*spec.RoundTrips).Mean)},
	{halfTitle, false, func(r row) string {
		halved := r.Spec.Test == spec.SendLat || r.Spec.Test == spec.WriteLat
		return when(halved, ofRTT(func(rtt *spec.RoundTrips) time.Duration { return rtt.Quantile(0.5) / 2 })(r))
	}},
	{"LOSS", false, func(r row) string {
		if r.Loss == nil {
			return ""
		}
		return formatLoss(*r.Loss)
	}},
	{"CPU", false, ofCPU(func(c spec.CPUUse) float64 { return c.Local })},
	{"PEER CPU", false, ofCPU(func(c spec.CPUUse) float64 { return c.Peer })},
}

func outcome(r row) string {
	switch r.verdict() {
	case passed:
		if len(r.Warnings) > 0 {
			return "warning"
		}
		return "ok"
	case unjudged:
		return "unjudged"
	}
	if r.check != "" {
		return "rails: " + string(r.Failure.Reason)
	}
	return string(r.Failure.Reason)
}

func when(known bool, text string) string {
	if known {
		return text
	}
	return ""
}

func withGID(id spec.PortID, gid *spec.GID) string {
	if gid == nil {
		return portName(id)
	}
	return fmt.Sprintf("%s gid %d", portName(id), gid.Index)
}

func shareOfLink(r row, t spec.Throughput) string {
	link := r.Route.LinkRate
	if r.Spec.Bidirectional.Value {
		link *= 2
	}
	return when(link > 0, fmt.Sprintf("%.1f%%", t.BytesPerSecond/link*100))
}

func ofThroughput(cell func(row, spec.Throughput) string) func(row) string {
	return func(r row) string {
		if r.Throughput == nil {
			return ""
		}
		return cell(r, *r.Throughput)
	}
}

func ofRTT(figure func(*spec.RoundTrips) time.Duration) func(row) string {
	return func(r row) string {
		if r.RTT == nil {
			return ""
		}
		return formatTime(figure(r.RTT))
	}
}

func quantile(q float64) func(row) string {
	return ofRTT(func(rtt *spec.RoundTrips) time.Duration { return rtt.Quantile(q) })
}

func ofCPU(cores func(spec.CPUUse) float64) func(row) string {
	return func(r row) string {
		if r.CPU == nil {
			return ""
		}
		return formatCores(cores(*r.CPU))
	}
}
