package spec

import (
	"fmt"
	"time"
)

// shortestJudged is the least time that a bandwidth test needs to fill a link: in less, ramping up
// and draining take a large part of it.
const shortestJudged = 10 * time.Millisecond

// Judge compares a result that has not failed with its Spec's thresholds, and sets Failure or Unjudged.
func (r *Result) Judge() {
	if r.Failure != nil {
		return
	}
	if limit := r.Spec.lossLimit(); limit.Set && r.Loss != nil && r.Loss.Ratio() > limit.Value {
		r.Failure = Fail(Threshold, SidePath, "%d of %d were lost, which is over max_loss of %s. Look at the error and discard counters of both ports and of the switches between them.",
			r.Loss.Lost, r.Loss.Sent, formatShare(limit.Value)).WithCause(OverMaxLoss)
		return
	}
	if limit := r.Spec.MaxRTT; limit.Set && r.RTT != nil && r.RTT.Quantile(0.5) > limit.Value {
		control := "probe over tcp to rule out a slow host"
		if r.Spec.Test == Ping && r.Spec.Transport == RDSSocket { // the peer may have no exporter to answer that
			control = "compare with this peer's other TOS values, and with other peers"
		}
		r.Failure = Fail(Threshold, SidePath, "The median round trip of %s is over max_rtt of %s. Look for congestion or retransmissions, and %s.",
			roundedTime(r.RTT.Quantile(0.5)), limit.Value, control)
		return
	}
	if r.Throughput != nil && r.Spec.Heavy() {
		r.judgeBandwidth()
	}
}

func (r *Result) judgeBandwidth() {
	limit := r.Spec.MinBandwidth
	// Judged by time and never by bytes: a crippled link also moves few.
	if r.Throughput.Elapsed < shortestJudged {
		if !limit.Set { // without the time, so that a sweep gives one note for all such sizes
			r.Notes = append(r.Notes, fmt.Sprintf("The test lasted under %s, too short to fill the link. Raise iterations, or set duration.", shortestJudged))
			return
		}
		r.Unjudged = fmt.Sprintf("The test lasted %s, too short to fill the link. Give it at least %s.", roundedTime(r.Throughput.Elapsed), shortestJudged)
		return
	}
	if !limit.Set {
		return
	}
	want, of := limit.Value.BytesPerSecond, ""
	if limit.Value.Share > 0 {
		link := r.Route.LinkRate
		if link == 0 {
			r.Unjudged = "The link's rate is not known here. Give min_bandwidth as a rate, such as 90Gbit/s."
			return
		}
		if r.Spec.Bidirectional.Value {
			link *= 2
		}
		want, of = limit.Value.Share*link, " of "+roundedRate(link)
	}
	got, advice := r.Throughput.BytesPerSecond, "Check the rate and PCIe width of both ports, and whether other traffic shares the path."
	if got >= want {
		return
	}
	if links, qps := r.Route.BondLinks, r.Spec.QPs.Or(1); links > 1 {
		bond := fmt.Sprintf("A port is a bond of %d links, and each QP uses one of them, at %s.", links, roundedRate(r.Route.QPRate))
		more := fmt.Sprintf("Set qps to %d or more, so that they spread over all.", 4*links)
		// The QPs that there are must fill their links as well as the bond was to be filled.
		reachable := min(1, float64(qps)*r.Route.QPRate/r.Route.LinkRate)
		if reachable < 1 && got >= want*reachable {
			r.Unjudged = fmt.Sprintf("With qps of %d, min_bandwidth of %s%s cannot be judged. %s %s", qps, limit.Value, of, bond, more)
			return
		}
		advice += " " + bond
		if qps < 4*links {
			advice += " " + more
		}
	}
	r.Failure = Fail(Threshold, SidePath, "%s is under min_bandwidth of %s%s. %s", roundedRate(got), limit.Value, of, advice)
}
