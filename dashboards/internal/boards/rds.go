package boards

func rds() *board {
	const (
		chosen     = `instance="$instance", remote=~"$remote", remote!=""`
		connection = "{{local}} to {{remote}} TOS {{tos}}"
	)
	b := newBoard("rds", "RDS", "Faults of RDS in the fleet, and one host's connections.", append(hostVariables("fabric:rds_address:info"),
		several(variable("remote", "Remote address", "label_values(fabric_rds_connection_up"+own+", remote)")).AllValue(".*"))...)
	top := func(expr string) string { return "topk(20, " + expr + ")" }
	rate := func(series string) string { return "rate(" + series + "{" + chosen + "}[$__rate_interval])" }

	b.list(listing{half, "Suspect addresses in the fleet", "Addresses whose connections are down, silent or backed up, and with how many others.",
		"topk(50, fabric:rds_address:blamed * on (address) group_left (peer) topk by (address) (1, fabric:rds_address:info))",
		"address peer cause", "Others", number, "No address is suspected", []link{{"This host's RDS", "/d/fabric-rds?var-host=${__data.fields.peer}"}, toHost}})
	b.list(listing{half, "Suspect addresses without an exporter", "The same, where no scraped host has the address.",
		"topk(50, fabric:rds_address:blamed unless on (address) fabric:rds_address:info)", "address cause", "Others", number, "No address is suspected", nil})
	b.list(listing{whole, "This host's connections", "The kernel keeps a connection to a retired host for good, as down.",
		"max by (local, remote, tos, transport) (fabric_rds_connection_up{" + chosen + "})", "local remote tos transport", "Up", yesOrNo, "No connection", nil})

	b.graph(half, "Connections", "How many are up, and how many are not.", number,
		query{"up", "sum(fabric_rds_connection_up{" + chosen + "})"}, query{"down", "sum(1 - fabric_rds_connection_up{" + chosen + "})"})
	b.graph(half, "Resets and drops", "The kernel's counters, over all of this host's connections.", perSecond,
		query{"{{stat}}", `rate(fabric_rds_stat_total{instance="$instance", stat=~"conn_reset|send_queue_full|cong_send_blocked|recv_drop_.*"}[$__rate_interval])`})
	b.graph(half, "Messages", "On the 20 busiest connections in each direction.", perSecond,
		query{connection + " sent", top(rate("fabric_rds_connection_next_transmit_sequence"))},
		query{connection + " received", top(rate("fabric_rds_connection_next_receive_sequence"))})
	b.graph(half, "Sockets", "All RDS sockets of this host.", number, query{"{{state}}", "fabric_rds_sockets" + own})
	b.graph(half, "Queued messages", "The 20 longest queues. Retransmit holds what is sent and not yet acknowledged.", number,
		query{connection + " {{queue}}", top("fabric_rds_queue_messages{" + chosen + "}")})
	b.graph(half, "Queued bytes", "The 20 largest queues.", bytes, query{connection + " {{queue}}", top("fabric_rds_queue_bytes{" + chosen + "}")})
	b.graph(half, "Probes' round trip", "The median, on the 20 slowest connections. It needs a module over rds.", seconds,
		query{"{{module}} " + connection, top("fabric_probe_rtt_seconds{" + chosen + `, quantile="0.5"}`)})
	b.graph(half, "Probes' verdict", "1 passes and 0 fails, on the 20 worst connections. It needs a module over rds.", yesOrNo,
		query{"{{module}} " + connection, "bottomk(20, fabric_probe_success{" + chosen + "})"})
	return b
}
