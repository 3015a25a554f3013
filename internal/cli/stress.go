package cli

import (
	"fmt"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const stressFormat = "%7s  %6s  %6s  %11s  %11s  %11s  %9s  %8s  %5s\n"

var stressTitles = fmt.Sprintf(stressFormat, "TIME", "TX/S", "RX/S", "MESSAGES", "RDMA IN", "RDMA OUT", "SEND CALL", "MEAN RTT", "CPU")

func stressLine(time string, rates spec.StressRates, rtt, cpu string) string {
	dash := func(text string) string { return text + when(text == "", "-") }
	return fmt.Sprintf(stressFormat, time, formatCount(rates.RequestsSent), formatCount(rates.RequestsReceived),
		formatBandwidth(rates.MessageBytes), formatBandwidth(rates.RDMABytesIn), formatBandwidth(rates.RDMABytesOut),
		dash(when(rates.SendCallSeconds > 0, formatSeconds(rates.SendCallSeconds))), dash(rtt), dash(cpu))
}

// second prints on a pipe too: unlike progress, these rows are results.
func (p *tablePrinter) second(r probe.Request, now spec.Progress, first bool) {
	if first {
		fmt.Fprintf(p.w, "%sEach second to %s:\n%s", when(p.stressed, "\n"), describe(r.Target, r.Spec), stressTitles)
	}
	p.stressed = true
	fmt.Fprint(p.w, stressLine(fmt.Sprintf("%.0fs", now.Elapsed.Seconds()), now.Rates, when(now.MeanRTT > 0, formatTime(now.MeanRTT)), formatCores(now.CPU)))
}

func stressSummaries(rows series) string {
	var summaries []string
	for _, r := range rows {
		if s := r.Stress; s != nil {
			line := stressLine("average", *s, ofRTT((*spec.RoundTrips).Mean)(r), ofCPU(func(c spec.CPUUse) float64 { return c.Local })(r))
			summaries = append(summaries, fmt.Sprintf("Summary to %s. Messages sent: %d, received: %d, sends delayed by congestion: %d.\n%s%s",
				describe(r.Target, r.Spec), s.MessagesSent, s.MessagesReceived, s.Congestions, stressTitles, line))
		}
	}
	return strings.Join(summaries, "\n")
}
