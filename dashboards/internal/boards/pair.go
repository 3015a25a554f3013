package boards

import "github.com/grafana/grafana-foundation-sdk/go/dashboard"

func pair() *board {
	const (
		forth = `instance="$instance", peer="$peer", module=~"$module"`
		back  = `instance="$peer_instance", peer="$host", module=~"$module"`
		name  = "{{module}} {{device}}{{local}} to {{peer_device}}{{remote}}"
	)
	b := newBoard("pair", "Pair", "The probes from one host to another. The lean profile has only pairs that were lately in trouble.", append(hostVariables("fabric:host:info"),
		variable("peer", "Peer", "label_values(fabric_peer_info"+own+", peer)"),
		derived(variable("peer_instance", "Peer's instance", `label_values(fabric:host:info{peer="$peer"}, instance)`)),
		several(variable("module", "Module", `label_values(fabric_mesh_pairs{instance="$instance"}, module)`)).AllValue(".*"))...)
	b.Link(inView{dashboard.NewDashboardLinkBuilder("The peer's host").Type(dashboard.DashboardLinkTypeLink).
		Url("/d/fabric-host?var-host=${peer}&${datasource:queryparam}").KeepTime(true)})
	rate := func(counter string) string {
		return "rate(fabric_probe_" + counter + "_total{" + forth + "}[$__rate_interval])"
	}

	b.graph(half, "Verdict", "1 passes and 0 fails. A gap is a time when the pair could not be tested. The peer probes back only if the graph has it do so.", yesOrNo,
		query{name, "fabric_probe_success{" + forth + "}"}, query{"back: " + name, "fabric_probe_success{" + back + "}"})
	b.graph(half, "Trouble", "By reason and side, whether or not it is the fabric's fault.", yesOrNo,
		query{name + ": {{state}} {{reason}} ({{side}})", "fabric_probe_trouble{" + forth + "} == 1"})
	b.graph(half, "Median round trip", "Of the latest run, or of the recent small pings.", seconds,
		query{name, "fabric_probe_rtt_seconds{" + forth + `, quantile="0.5"}`})
	b.graph(half, "99th percentile of the round trip", "Of the latest run, or of the recent small pings.", seconds,
		query{name, "fabric_probe_rtt_seconds{" + forth + `, quantile="0.99"}`})
	b.graph(half, "Ping loss", "Loss of full-MTU pings alone points at a smaller MTU on the path. The lean profile has only the share that a faulty pair loses.", share,
		query{name + " {{cause}}", "fabric_probe_fault{" + forth + "}"},
		query{name + " {{size}}", rate("pings_lost") + " / (" + rate("pings") + " > 0)"})
	b.graph(half, "Failing flows", "Flows that lose most of their pings while others pass: one bad path among several.", number,
		query{name, "fabric_probe_paths_failing{" + forth + "}"})
	b.graph(half, "Bandwidth", "Payload that arrived in the latest run. It needs a scheduled bandwidth module.", bitsPerSecond,
		query{name, "8 * fabric_probe_bandwidth_bytes_per_second{" + forth + "}"})
	b.graph(half, "The hosts' own delay", "The median time that the two hosts added to a ping. It is not in the round trip.", seconds,
		query{name, "fabric_probe_host_delay_seconds{" + forth + `, quantile="0.5"}`})
	return b
}
