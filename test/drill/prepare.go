package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

const (
	noAlarm = `absent({__name__=~"fabric_alarm_(port_fault|peer_port_fault|peer_unreachable)"})`
	// joinedFaults finds a daemon that takes the faults of several rows, between it and one peer, for bursts of one fault.
	// It would keep that alarm for minutes, where a single peer's raises no alert.
	joinedFaults = `fabric_alarm_peer_port_fault{bursts!=""} unless on (peer) fabric_alarm_port_fault{bursts!=""}`
)

// prepare gives the fleet a fault's setup, and returns when all is well under it.
func (d *drill) prepare(ctx context.Context, fault fault, victim string) error {
	s := fault.setup
	if s.quick || d.setup.quick {
		if err := d.finish(ctx); err != nil {
			return err
		}
	}
	if s.quick != d.setup.quick {
		if err := d.stopMonitors(ctx); err != nil {
			return err
		}
	}
	if fault.program != nil {
		path, err := fault.program(ctx)
		if err != nil {
			return err
		}
		if err := d.lab.Put(ctx, path); err != nil {
			return err
		}
	}
	conditions, err := d.apply(ctx, s, fault.fresh)
	if err != nil {
		return err
	}
	if err := d.until(ctx, 2*patience, func() bool { return !slices.Contains(d.openHosts(), victim) }); err != nil {
		return err
	}
	if err := d.await(ctx, append(conditions, condition{"no daemon has an alarm", noAlarm + " or (" + joinedFaults + ")"})...); err != nil {
		return err
	}
	if conditions, err = d.forgetJoinedFaults(ctx); err != nil {
		return err
	}
	if err := d.await(ctx, append(conditions, s.calm()...)...); err != nil {
		return err
	}
	return d.audit(ctx)
}

// forgetJoinedFaults restarts the daemons if one of them has joinedFaults. Its conditions hold once the monitors have seen that.
func (d *drill) forgetJoinedFaults(ctx context.Context) ([]condition, error) {
	for _, v := range d.views {
		result, err := v.Query(ctx, joinedFaults)
		if err != nil {
			return nil, err
		}
		if len(result) > 0 {
			fmt.Fprintln(d.log, "Restarting the daemons: one has taken the faults of several rows for bursts.")
			return d.apply(ctx, d.setup, true)
		}
	}
	return nil, nil
}

// apply restarts the daemons if they need another setup or no memory, and starts the monitors if there are none.
// Its conditions hold once the monitors have seen that.
func (d *drill) apply(ctx context.Context, s setup, fresh bool) (conditions []condition, err error) {
	restart := fresh || s.config() != d.setup.config()
	d.setup = s
	if restart {
		// The guests' clocks are set only to the second.
		before := time.Now().Add(-5 * time.Second)
		conditions = append(conditions, condition{"every daemon has restarted", count(fmt.Sprint("process_start_time_seconds > ", before.Unix()), hosts)})
		if err := d.lab.Each(ctx, d.restartDaemon); err != nil {
			return nil, err
		}
	}
	if len(d.views) == 0 {
		d.audited = time.Now()
		err = d.startMonitors(ctx)
	}
	return conditions, err
}

func count(series string, n int) string { return fmt.Sprintf("count(%s) == %d", series, n) }

// calm says that the daemons find all well. With quick timings the rules must too, and must have their baselines.
func (s setup) calm() []condition {
	const modules = 3
	calm := []condition{
		{"each host is known", count("fabric:internal:probed_peers", hosts)},
		{"no daemon has an alarm", noAlarm},
		{"every pair passes", fmt.Sprintf("sum(fabric_host_judged_pairs) == %d unless on () fabric_probe_trouble == 1", modules*pairs)},
	}
	if s.quick {
		calm = append(calm,
			condition{"no pair is faulty", "absent(fabric:pair:fault)"},
			condition{"nothing is suspected", "absent(" + broken + ")"},
			condition{"no alert waits or fires", `absent(ALERTS{component="fabric", alertname!~"FabricFleet.*"} or ALERTS{alertstate="firing"})`},
			condition{"each port has a baseline of latency", count(`fabric:port_rtt:slowdown{module="ping"}`, hosts)})
	}
	if s.bandwidth {
		calm = append(calm,
			condition{"each pair has a bandwidth", count("fabric_probe_bandwidth_bytes_per_second", pairs)},
			condition{"each port has a baseline of bandwidth", count("fabric:port_bandwidth:slowdown", 2*hosts)})
	}
	return calm
}
