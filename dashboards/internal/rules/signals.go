package rules

const (
	// detail is what an alarm says beside its port. It goes into summaries.
	detail = "direction, since, bursts, shared_with, seen_by, evidence"
	// indirect has the faults of ports whose own daemons do not report them.
	indirect = "fabric:internal:indirect_fault"
)

// portFaults reads the ports that are at fault, each once. A daemon's own word comes first.
func portFaults(labels, matchers string) string {
	return onePerPort(labels, lines(ownFaults(matchers), "or on ("+port+") "+indirect+"{"+matchers+"}"))
}

func ownFaults(matchers string) string {
	return placedAlarm("fabric_alarm_port_fault{" + matchers + "}")
}

func onePerPort(labels, faults string) string {
	return by("topk", port, by("max", list(placed, place, labels, detail), faults))
}

// accusers counts, for each host, the probers that cannot reach it.
var accusers = by("count", "peer", by("group", "peer, prober", "fabric_alarm_peer_unreachable"))

// speaking has each host that is scraped, and that gives verdicts.
const speaking = "fabric_host_probed_peers"

// unreachable gives the share of a host's probers that cannot reach it, where that is over a half.
// One prober is not enough against a host that is unknown: its list may just be out of date.
var unreachable = lines(
	"clamp_max"+in(lines(accusers, "/ on (peer) "+by("max", "peer", internal("probed_peers")+" and on (peer) fabric_alarm_peer_unreachable")+" > 0.5, 1")),
	"or on (peer) "+by("group", "peer", lines(accusers+" > 1", "unless on (peer) "+speaking)))

// lostHosts has each host that some prober cannot reach, with its rack and the count of those probers.
var lostHosts = by("topk", "peer", by("count", "peer, rack", by("group", "peer, rack, prober", copied("fabric_alarm_peer_unreachable", "rack", "peer_rack"))))

// signals works out what needs several hosts, or a memory.
func signals() []Rule {
	const deadline = "fabric:internal:maintenance_deadline"
	witnesses := "fabric_alarm_peer_port_fault"
	remembered := func(cause, series string) string {
		return set(set(lasted("loss hold", placed, series), "cause", cause), "seen_by", "history")
	}
	return []Rule{
		// While a host is off, nothing else knows the deadline that its command set.
		record(deadline, by("max", "peer", lines("fabric_alarm_maintenance > 0",
			"or on (peer) (last_over_time("+deadline+"[<bridge>]) > time() unless on (peer) "+speaking+")",
			// A deadline that was ended by hand is overwritten, or it would be back when the host next goes off.
			"or on (peer) 0 * (last_over_time("+deadline+"[<bridge>]) > time())"))),
		record(internal("maintenance"), by("group", "peer", held("fabric_alarm_maintenance")+" == 0 or "+deadline+" > time()")),

		record("fabric:host:unreachable", unreachable),

		record(internal("uncabled_fault"), lines(
			// Peers speak for a host that is not scraped, runs the first release, or only answers.
			by("topk", port, lines(set(alarm(list(placed, "cause, module, direction, since, bursts"), witnesses), "seen_by", "peers"),
				// The commonest cause, since one peer may see some flows fail by chance.
				"and on ("+port+", cause) "+by("topk", port, by("count", port+", cause", by("group", port+", cause, prober", held(witnesses)))))),
			"and on ("+port+") "+by("count", port, by("group", port+", prober", held(witnesses)))+" > 1",
			"unless on (peer) "+held(speaking)+" > 0",
			"or on ("+port+") "+remembered("down", "fabric:port:down_seconds"),
			"or on ("+port+") "+remembered("vanished", "fabric:port:vanished_seconds"),
			"or on ("+port+") "+remembered("rate", internal("rate_low")))),

		record(indirect, cabled(by("max", list(placed, "cause, module, direction, since, bursts, seen_by"), internal("uncabled_fault")), troubledCables)),

		record(internal("port_fault"), by("max", placed+", cause", portFaults("cause", ""))),

		record(corruptPairs, probed(path, held("fabric_probe_last_corrupt_timestamp_seconds")+" > time() - <recent seconds>")+" > bool 0"),
		record(corruptCount, corruptEnds(corruptPairs)),
		record(corruptHubs, by("max", port, corruptCount+" > scalar(max("+corruptCount+")) / 2")),
		// The ports that most changed payloads share are blamed, and both ends of any other. One is enough.
		// A ruler that does not chain rules has the hubs an evaluation late, and must not name the other ends meanwhile.
		record("fabric:port:corrupt", lines(by("max", port, corruptHubs),
			"or on ("+port+") "+corruptEnds(lines(corruptPairs, notFrom("", corruptHubs), notTo("", corruptHubs), "and on () "+corruptHubs)))),
	}
}

const (
	corruptPairs = "fabric:pair:corrupt"
	corruptCount = "fabric:port_corrupt:pairs"
	corruptHubs  = "fabric:port_corrupt:most"
)

func corruptEnds(pairs string) string {
	return by("sum", port, ends("count", "", by("group", "host, "+path, pairs)))
}
