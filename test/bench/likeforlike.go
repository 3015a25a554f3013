package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

var latencyTarget, bandwidthTarget = atMost(1.1), atLeast(0.9)

// closeBandwidthTarget is for the tests whose receiver does more here than in the other tool.
var closeBandwidthTarget = atLeast(0.95)

// amounts is how much each run sends.
type amounts struct {
	exchanges, large, small int // of a latency test; messages of 64 KiB; of one MTU or less
}

// besidePerftest compares every verbs test. The two commands get the same flags, which mean the same to both.
func (b *bench) besidePerftest(ctx context.Context, s site, n amounts) error {
	first, err := s.ours(ctx, "-n 1")
	if err != nil {
		return err
	}
	var gids []string // perftest does not find the right GID by itself
	if first.GID != nil {
		gids = []string{fmt.Sprint("-x ", first.GID.Index), fmt.Sprint("-x ", first.PeerGID.Index)}
	}
	for _, test := range spec.Tests() {
		for _, transport := range test.Transports() {
			if !transport.IsVerbs() || test == spec.Ping {
				continue
			}
			b.oneBesidePerftest(ctx, s, test, transport, n, gids, "")
			if test == spec.WriteBW && transport == spec.UC {
				// perftest stops its clock when the last write has left, and ours when it has arrived. That counts for less in a longer run.
				b.oneBesidePerftest(ctx, s, test, transport, amounts{large: 10 * n.large}, gids, ", ten times as long")
			}
		}
	}
	return ctx.Err()
}

func (b *bench) oneBesidePerftest(ctx context.Context, s site, test spec.Test, transport spec.Transport, n amounts, gids []string, suffix string) {
	command, atomic := "ib_"+string(test), test == spec.AtomicLat || test == spec.AtomicBW
	flags := " -c " + strings.ToUpper(string(transport))
	switch {
	case test.Latency():
		flags += fmt.Sprint(" -n ", n.exchanges, map[bool]string{false: " -s 8"}[atomic])
	case atomic:
		flags += fmt.Sprint(" -t 128 -n ", n.small)
	case transport == spec.UD:
		flags += fmt.Sprint(" -t 128 -s 1024 -n ", n.small)
	default:
		flags += fmt.Sprint(" -t ", min(128, n.large), " -s 65536 -n ", n.large)
	}
	r := row{fmt.Sprintf("`%s` over %s%s", test, transport, suffix), "µs", latencyTarget, func() (float64, error) {
		r, err := s.ours(ctx, "--test "+string(test)+flags)
		return r.RTT.P50*1e6 + r.Bandwidth/1e6, err // one of the two is 0
	}, s.figure(ctx, command+flags, func(p perftestRow) float64 { return p.roundTrip(command, medianColumn) * 1e6 }, gids...)}
	if test.Bandwidth() {
		r.unit, r.target = "MB/s", bandwidthTarget
		r.theirs = s.figure(ctx, command+" -N"+flags, func(p perftestRow) float64 { return p.bytesPerSecond() / 1e6 }, gids...)
	}
	if test == spec.WriteBW && transport == spec.UC {
		r.target = closeBandwidthTarget
	}
	if err := b.compare(r); err != nil {
		fmt.Fprintf(b.out, "| %s | | | not compared | | %s |\n", r.name, strings.Join(strings.Fields(err.Error()), " "))
		b.missed = true
	}
}

// betweenHosts is for two real hosts.
func (b *bench) betweenHosts(ctx context.Context) error {
	if b.peer == "" {
		return errors.New("give -peer")
	}
	s := site{near: local, address: lab.Quote(b.peer), probe: lab.Quote(b.program) + " probe " + lab.Quote(b.peer)}
	s.far = func(ctx context.Context, script string) (string, error) {
		return local(ctx, "exec "+b.remoteShell+" "+lab.Quote(b.peer)+" "+lab.Quote(script))
	}
	if b.device != "" {
		s.perftestFlags = "-d " + lab.Quote(b.device)
		s.probe += fmt.Sprintf(" --device %s --peer-device %[1]s", lab.Quote(b.device))
	}
	b.heading("Between this host and " + b.peer + ", beside perftest")
	// At 100 Gbit/s and more, all runs together stay within the daemon's default budget.
	return b.besidePerftest(ctx, s, amounts{exchanges: 10000, large: 10000, small: 200000})
}

func (b *bench) inLab(ctx context.Context) (err error) {
	l, err := lab.Start(ctx, lab.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	near, far := l.Guest("a"), l.Guest("b")
	if err := l.Put(ctx, b.program); err != nil {
		return err
	}
	if b.yield {
		if err := errors.Join(near.YieldToNetwork(ctx), far.YieldToNetwork(ctx)); err != nil {
			return err
		}
	}
	// qperf's server names a TCP port before it listens there. Without the reset, its client tries again.
	const noResets = `nft 'add table inet qperf; add chain inet qperf out { type filter hook output priority 0; }; add rule inet qperf out tcp flags & rst == rst drop'`
	for _, script := range []string{"echo " + lab.Quote(unlimited) + " >/etc/exporter.yml; exec fabric_exporter --config.file /etc/exporter.yml", noResets + "; exec qperf"} {
		if _, err := far.Start(ctx, script); err != nil {
			return err
		}
	}
	if err := awaitReady(ctx, far.URL()); err != nil {
		return err
	}
	s := site{near: near.Run, far: far.Run, address: far.Addr(0).String(), probe: "fabric_exporter probe b --timeout 60s"}
	b.heading("In the lab, beside perftest")
	if err := b.besidePerftest(ctx, s, amounts{exchanges: 200, large: 32, small: 1000}); err != nil {
		return err
	}
	b.heading("In the lab, beside qperf and fi_pingpong")
	return errors.Join(b.besideQperf(ctx, s), b.besidePingpong(ctx, s))
}

var qperfFigure = regexp.MustCompile(`(?:latency|bw)\s+=\s+([0-9.]+) (?:ns|bytes/sec)`)

// besideQperf compares means. qperf's verbs tests are perftest's with events, so one of each kind stands for them.
func (b *bench) besideQperf(ctx context.Context, s site) error {
	if _, err := s.ours(ctx, "--test rds_ping -n 1"); err != nil { // qperf would time the connecting
		return err
	}
	for _, c := range []struct{ test, ours, theirs string }{
		{"rc_lat", "-s 8 -e -R -I 0", "-m 8 -cm1"},
		{"rc_bw", "-s 64KiB -e -R", "-m 65536 -cm1"},
		{"rds_lat", "-s 8", "-m 8"},
		{"rds_bw", "-s 8KiB --socket-buffer 212992", "-m 8192 -sb 212992"},
		{"tcp_lat", "-s 8", "-m 8"},
		{"tcp_bw", "-s 64KiB", "-m 65536"},
	} {
		r, scale := row{name: "qperf's `" + c.test + "`", unit: "MB/s", target: bandwidthTarget}, 1e-6
		if strings.HasSuffix(c.test, "_lat") {
			r.unit, r.target, scale = "µs", latencyTarget, 2e-3 // it gives half a round trip
		}
		if c.test == "rds_bw" {
			r.target = closeBandwidthTarget
		}
		r.ours = func() (float64, error) {
			r, err := s.ours(ctx, "-D 1s --test "+c.test+" "+c.ours)
			return r.RTT.Mean*1e6 + r.Bandwidth/1e6, err
		}
		r.theirs = func() (float64, error) {
			output, err := s.near(ctx, "qperf "+s.address+" --unify_units --precision 6 --time 1 "+c.theirs+" "+c.test)
			match := qperfFigure.FindStringSubmatch(output)
			if match == nil {
				return 0, errors.Join(err, fmt.Errorf("qperf printed %s", output))
			}
			figure, err := strconv.ParseFloat(match[1], 64)
			return figure * scale, err
		}
		if err := b.compare(r); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) besidePingpong(ctx context.Context, s site) error {
	const command, port = "exec fi_pingpong -p verbs -e msg -S 8 -I 300", 47592
	return b.compare(row{"`fi_pingpong` over verbs", "µs", latencyTarget, func() (float64, error) {
		r, err := s.ours(ctx, "--test fi_pingpong -s 8 -n 300")
		return r.RTT.Mean * 1e6, err
	}, func() (float64, error) {
		output, err := s.both(ctx, port, command, command+" "+s.address)
		words := strings.Fields(output)
		if len(words) < 2 {
			return 0, errors.Join(err, fmt.Errorf("fi_pingpong printed %s", output))
		}
		half, err := strconv.ParseFloat(words[len(words)-2], 64)
		return 2 * half, err
	}})
}
