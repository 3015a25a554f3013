package rules

// rdsConditions blames addresses, because the other end of a connection need not have an exporter.
func rdsConditions() []Rule {
	const (
		link   = "local, remote"
		went   = "fabric:rds_link:down_timestamp_seconds"
		faults = "fabric:rds_link:fault"
		count  = "fabric:rds_address:faults"
		hubs   = "fabric:rds_address:most"
		up     = "fabric_rds_connection_up"
		resets = `fabric_rds_stat_total{stat="conn_reset"}[<recent>]`
	)
	explaining := internal("rds_explaining")
	cause := func(name, expr string) string { return set(by("group", link, expr), "cause", name) }
	partners := func(links string) string {
		return by("count", "address, cause", by("group", "address, other, cause", lines(
			copied(links, "address", "local", "other", "remote"), "or "+copied(links, "address", "remote", "other", "local"))))
	}
	silentAt := func(end string) string {
		return in(lines("last_over_time(fabric:pair:failing[<recent>])",
			"and on ("+end+") "+copied(`last_over_time(fabric:rds_address:blamed{cause="silent"}[<recent>])`, end, "address")))
	}
	const connection = link + ", tos"
	return []Rule{
		record("fabric:pair:failing", by("group", pair+", local, remote, tos", held("fabric_probe_success")+" == 0")),
		record("fabric:rds_address:info", by("topk", "address", by("group", "address, peer, rack", lines(
			named("group", "address", copied(by("group", "instance, local", up), "address", "local")),
			"or on (address) (last_over_time(fabric:rds_address:info[<bridge>]) and on (peer) fabric:host:info)")))),
		// The kernel keeps a connection for good, so only one that was seen up, and not long ago, is missed.
		record(went, lines(
			by("max", connection, lines("time() * "+by("group", connection, "max_over_time("+up+"[<window>]) == 1"),
				"or on ("+connection+") last_over_time("+went+"[<bridge>]) > time() - <retired seconds>")),
			"and on ("+connection+") "+held(up)+" == 0")),
		record(faults, lines(
			in(lines(cause("down", went),
				// A silent connection often goes down later. It stays silent too, so that one alert lasts until the other begins.
				"or "+cause("silent", lines(`fabric:pair:failing{remote!=""}`,
					"unless on ("+connection+") "+in(held(up)+" == 0 unless on ("+connection+") "+went))),
				"or "+cause("backlog", lines(`min_over_time(fabric_rds_queue_messages{queue="send"}[<window>]) > 0`,
					"and on (instance, "+connection+") "+held(up)+" == 1")))),
			// Or the other end of a connection to a host in maintenance would be blamed.
			"unless on (local) "+copied(mutedAddresses, "local", "address"),
			"unless on (remote) "+copied(mutedAddresses, "remote", "address"))),
		record(count, partners(faults)),
		// An address that fails with many explains their faults. Any other fault is put to both of its ends.
		record(hubs, by("max", "address, cause", count+" > on (cause) group_left () max by (cause) ("+count+") / 2")),
		// A host's connections go down and come back one by one. The first and the last are still its fault alone.
		record(explaining, by("max", "address, cause", lines(hubs+" > 1",
			"or on (address, cause) "+count+`{cause=~"down|silent"} and on (address) max_over_time(`+hubs+`{cause=~"down|silent"}[<recent>]) > 1`))),
		record("fabric:rds_address:blamed", lines(by("max", "address, cause", explaining), "or on (address, cause) "+partners(lines(faults,
			"unless on (local, cause) "+copied(explaining, "local", "address"),
			"unless on (remote, cause) "+copied(explaining, "remote", "address"))))),
		// Each attempt to reach a host that is away counts as a reset, so the counter tells only while all connections are up.
		record(internal("rds_resets"), "round"+in(named("max", "", lines(
			// One short outage resets each path of a connection, so the counter must have risen at three scrapes.
			"increase("+resets+") and on (instance) changes("+resets+") >= 3",
			"unless on (instance) min_over_time("+up+"[<recent>]) == 0",
			// Setting a connection up can take several attempts too, all between two scrapes.
			"unless on (instance) "+in(up+" unless on (instance, "+connection+") last_over_time("+up+"[<gap>] offset <recent>)"),
			// Over TCP it also counts the resets of a connection to a host that has gone silent, which has its own alert.
			"unless on (instance) "+silentAt("remote"), "unless on (instance) "+silentAt("local"),
			"or resets("+up+"[<recent>])")))+" >= 3"),
	}
}

const mutedAddresses = "fabric:rds_address:info and on (peer) " + inMaintenance

func rdsAlerts() []Rule {
	const address = "{{ $labels.address }}{{ with $labels.peer }} ({{ . }}){{ end }}"
	blamed := func(wait, cause string) string {
		series := in(lasted(wait, "address", `fabric:rds_address:blamed{cause="`+cause+`"}`))
		return lines(series+" * on (address) group_left (peer, rack) "+by("topk", "address", "fabric:rds_address:info"),
			"or on (address) "+series)
	}
	between := address + " and " + counted("other address", "other addresses") + "."
	return []Rule{
		alert(rdsDown, critical, blamed("hold", "down"), "RDS connections are down between "+between),
		// A verdict covers 100 pings, so it outlasts a short outage.
		alert(rdsFailing, critical, blamed("loss hold", "silent"), "RDS probes fail between "+between),
		alert(rdsBacklog, warning, blamed("loss hold", "backlog"), "RDS send queues do not empty between "+between),
		// It waits as long as the alert about a silent host, which may explain the resets.
		alert(rdsResetting, warning, muted(lastedInRack("loss hold", "peer", internal("rds_resets"))),
			"RDS connections of {{ $labels.peer }} were reset {{ $value }} times within <recent>."),
		alert(rdsReaderStuck, warning, muted(named("max", "local, local_port, process", held("fabric_rds_reader_stalled_seconds")+" >= 60")),
			"{{ with $labels.process }}{{ . }}{{ else }}A program{{ end }} on {{ $labels.peer }} has not read its full RDS socket "+
				"{{ $labels.local }}:{{ $labels.local_port }} for {{ $value | humanizeDuration }}."),
	}
}
