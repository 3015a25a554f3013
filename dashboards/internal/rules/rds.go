package rules

// rds blames addresses, because the other end of a connection need not have an exporter.
func rds(t Timings) []Rule {
	const (
		link   = "local, remote"
		since  = "fabric:rds_link:down_timestamp_seconds"
		faults = "fabric:rds_link:fault"
		count  = "fabric:rds_address:faults"
		hubs   = "fabric:rds_address:most"
		up     = "fabric_rds_connection_up"
	)
	cause := func(name, expr string) string { return set(by("group", link, expr), "cause", name) }
	partners := func(links string) string {
		return by("count", "address, cause", by("group", "address, other, cause", lines(
			copied(links, "address", "local", "other", "remote"), "or "+copied(links, "address", "remote", "other", "local"))))
	}
	blamed := func(name string) string {
		series := `max without (cause) (fabric:rds_address:blamed{cause="` + name + `"})`
		return lines(series+" * on (address) group_left (peer, rack) fabric:rds_address:info", "or on (address) "+series)
	}
	silentAt := func(end string) string {
		return in(lines("last_over_time(fabric:pair:failing[<recent>])",
			"and on ("+end+") "+copied("last_over_time("+firing(rdsFailing)+"[<recent>])", end, "address")))
	}
	const address = "{{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }}"
	return []Rule{
		record("fabric:rds_address:info", by("topk", "address", lines(
			named("group", "address", copied(by("group", "instance, local", up), "address", "local")),
			"or on (address) (last_over_time(fabric:rds_address:info[<bridge>]) and on (peer) fabric:host:info)"))),
		// The kernel keeps a connection for good, so only one that was seen up, and not long ago, is missed.
		record(since, lines(
			in(lines("time() * "+by("group", link+", tos", "max_over_time("+up+"[<window>]) == 1"),
				"or last_over_time("+since+"[<bridge>]) > time() - <retired seconds>")),
			"and on ("+link+", tos) "+held(up)+" == 0")),
		record(faults, lines(
			cause("down", since),
			// A silent connection often goes down later. It stays silent too, so that one alert lasts until the other begins.
			"or "+cause("silent", lines(`fabric:pair:failing{remote!=""}`,
				"unless on ("+link+", tos) "+in(held(up)+" == 0 unless on ("+link+", tos) "+since))),
			"or "+cause("backlog", lines(`min_over_time(fabric_rds_queue_messages{queue="send"}[<window>]) > 0`,
				"and on (instance, "+link+", tos) "+held(up)+" == 1")))),
		record(count, partners(faults)),
		// An address that fails with many explains their faults. Any other fault is put to both of its ends.
		record(hubs, count+" > on (cause) group_left () max by (cause) ("+count+") / 2"),
		record("fabric:rds_address:blamed", lines(hubs, "or "+partners(lines(faults,
			"unless on (local, cause) "+copied(hubs, "local", "address"),
			"unless on (remote, cause) "+copied(hubs, "remote", "address"))))),

		alert(rdsDown, critical, t.Hold, blamed("down"), "RDS connections are down between "+address+" and {{ $value }} other addresses."),
		// A verdict covers 100 pings, so it outlasts a short outage.
		alert(rdsFailing, critical, t.lossHold(), blamed("silent"), "RDS probes fail between "+address+" and {{ $value }} other addresses."),
		alert(rdsBacklog, warning, t.lossHold(), blamed("backlog"),
			"RDS send queues do not empty between "+address+" and {{ $value }} other addresses."),
		// Each attempt to reach a host that is away counts as a reset, so the counter tells only while all connections are up.
		// It waits as long as the alert about a silent host, which may explain the resets.
		alert(rdsResetting, warning, t.lossHold(), "round"+in(named("max", "", lines(
			`increase(fabric_rds_stat_total{stat="conn_reset"}[<recent>]) unless on (instance) min_over_time(`+up+"[<recent>]) == 0",
			// Over TCP it also counts the resets of a connection to a host that has gone silent, which has its own alert.
			"unless on (instance) "+silentAt("remote"), "unless on (instance) "+silentAt("local"),
			"or resets("+up+"[<recent>])")))+" >= 3",
			"RDS connections of {{ $labels.peer }} were reset {{ $value }} times within <recent>."),
	}
}
