package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const setRoundTrip = 2 * time.Microsecond

// stand is two hosts of the stand-in, each with a daemon.
type stand struct {
	site
	daemons [2]daemon
}

func (b *bench) withFabric(options standin.Options, use func(*standin.Fabric) error) error {
	dir, err := os.MkdirTemp(b.scratch, "fabric")
	if err != nil {
		return err
	}
	fabric, err := standin.New(dir, options)
	if err != nil {
		return err
	}
	return errors.Join(use(fabric), fabric.Close())
}

func (b *bench) withStand(ctx context.Context, options standin.Options, env []string, use func(stand) error) error {
	return b.withFabric(options, func(fabric *standin.Fabric) (err error) {
		s := stand{site: site{near: local, far: local, address: "127.0.0.1", perftestFlags: "--use_old_post_send"}}
		quoted := func(words []string) (line string) {
			for _, word := range words {
				line += " " + lab.Quote(word)
			}
			return line
		}
		for i, name := range []string{"near", "far"} {
			host := fabric.AddHost(name, standin.MLX5InfiniBand())
			if s.daemons[i], err = b.serve(ctx, host, "", unlimited, env...); err != nil {
				return err
			}
			defer s.daemons[i].stop()
			if s.preload[i] = quoted(host.PreloadEnv()); i == 0 {
				s.probe = "env" + quoted(append(host.Env(), b.program, "probe", "--config.file", b.scratch+"/near.yml"))
			}
		}
		s.probe += " " + s.daemons[1].address
		return use(s)
	})
}

func (b *bench) onStandIn(ctx context.Context) error {
	b.heading("On the stand-in, beside perftest")
	timed := standin.Options{RoundTrip: setRoundTrip, Rate: 400 * standin.Gbit, TimingOnly: true}
	faster := timed
	faster.Rate *= 2
	return errors.Join(
		b.withStand(ctx, timed, nil, func(s stand) error {
			return errors.Join(b.medians(ctx, s), b.bandwidth(ctx, s, timed.Rate), b.scripts(ctx, s), b.answer(ctx, s))
		}),
		b.withStand(ctx, timed, []string{"GOGC=5"}, func(s stand) error { return b.tails(ctx, s) }),
		b.withStand(ctx, faster, nil, func(s stand) error { return b.bandwidth(ctx, s, faster.Rate) }),
		b.withStand(ctx, standin.Options{}, nil, func(s stand) error { return b.messageRate(ctx, s) }),
	)
}

// latencyTests gives perftest inline sends, which it does not try by itself on an adapter that it does not know.
var latencyTests = [][2]string{{"read_lat", "ib_read_lat"}, {"write_lat", "ib_write_lat -I 8"}, {"send_lat", "ib_send_lat -I 8"}}

const latencyFlags = " -s 8 -n 20000"

func (b *bench) medians(ctx context.Context, s stand) error {
	off := func(seconds float64) float64 { return math.Round(math.Abs(seconds-setRoundTrip.Seconds()) * 1e9) }
	for _, test := range latencyTests {
		if err := b.compare(row{"Error of the median `" + test[0] + "` against a set 2 µs", "ns", atMost(1), func() (float64, error) {
			r, err := s.ours(ctx, "--test "+test[0]+latencyFlags)
			// perftest prints two decimals, so ours is rounded as its own is.
			step := perftestRow{medianColumn: 0.01}.roundTrip(test[1], medianColumn)
			return off(math.Round(r.RTT.P50/step) * step), err
		}, s.figure(ctx, test[1]+latencyFlags, func(p perftestRow) float64 { return off(p.roundTrip(test[1], medianColumn)) })}); err != nil {
			return err
		}
	}
	return nil
}

// scripts gives one command line to both tools, and reads both outputs with one awk program.
func (b *bench) scripts(ctx context.Context, s stand) error {
	for _, c := range []struct{ line, awk, unit string }{
		{"ib_write_bw -n 20000 --report_gbits", "$1 == 65536 {print $4}", "Gbit/s"},
		{"ib_read_lat -n 20000", "$1 == 2 {print $5}", "µs"},
	} {
		read := func(output string, err error) (float64, error) {
			if err != nil {
				return 0, err
			}
			return standin.Awk(ctx, c.awk, output)
		}
		if err := b.compare(row{"`awk '" + c.awk + "'` over `" + c.line + "`", c.unit, within(0.02),
			func() (float64, error) { return read(s.near(ctx, s.probe+" --format perftest --test "+c.line)) },
			func() (float64, error) {
				return read(standin.Perftest(ctx, s.daemons[0].host, s.daemons[1].host, c.line))
			},
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s site) figure(ctx context.Context, command string, pick func(perftestRow) float64, flags ...string) func() (float64, error) {
	return func() (float64, error) {
		var ends [2]string
		copy(ends[:], flags)
		p, err := s.perftest(ctx, command, ends)
		if err != nil {
			return 0, err
		}
		return pick(p), nil
	}
}

func (s stand) probeURL(query string) string {
	return "http://" + s.daemons[0].address + "/probe?target=" + s.daemons[1].address + "&" + query
}

func (b *bench) bandwidth(ctx context.Context, s stand, rate standin.Rate) error {
	gbits := float64(rate / standin.Gbit)
	for _, test := range []string{"write_bw", "read_bw"} {
		if err := b.compare(row{fmt.Sprintf("`%s` with default options, against a set %g Gbit/s", test, gbits), "Gbit/s", atLeast(0.99), func() (float64, error) {
			r, err := s.ours(ctx, "--test "+test)
			return r.Bandwidth * 8 / 1e9, err
		}, func() (float64, error) { return gbits, nil }}); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) messageRate(ctx context.Context, s stand) error {
	const flags = " -s 8 -n 3200000"
	for _, list := range []string{"", " -l 32"} {
		name := "8-byte writes with no set delay" + map[bool]string{true: ", in lists of 32"}[list != ""]
		if !b.wanted(name) {
			continue
		}
		var theirs func() (float64, error)
		best, chosen := 0.0, ""
		for _, setting := range []string{"", " -I 8", " -Q 32", " -Q 32 -I 8", " -t 512 -Q 128"} { // both get the one that suits perftest best
			try := s.figure(ctx, "ib_write_bw -N"+flags+list+setting, func(p perftestRow) float64 { return p.messagesPerSecond() / 1e6 })
			if rate, err := try(); err == nil && rate > best {
				theirs, best, chosen = try, rate, setting
			}
		}
		if theirs == nil {
			return errors.New("ib_write_bw ran with none of its settings")
		}
		if err := b.compare(row{name, "M/s", atLeast(1), func() (float64, error) {
			r, err := s.ours(ctx, "--test write_bw"+flags+list+chosen)
			return r.Rate / 1e6, err
		}, theirs}); err != nil {
			return err
		}
	}
	return nil
}

// answer times a whole probe. perftest's time is its client's alone, with the server already listening.
func (b *bench) answer(ctx context.Context, s stand) error {
	const name = "`/probe?test=read_lat` against `ib_read_lat -n 1000`: "
	if !b.wanted(name) {
		return nil
	}
	var wall, cpu [2][]float64
	note := func(side int, took, used time.Duration) {
		wall[side], cpu[side] = append(wall[side], took.Seconds()*1e3), append(cpu[side], used.Seconds()*1e3)
	}
	server, client := s.perftestScripts("ib_read_lat -n 1000", [2]string{})
	var clientTook time.Duration
	timing := s.site
	timing.near = func(ctx context.Context, script string) (string, error) {
		defer func(start time.Time) { clientTook = time.Since(start) }(time.Now())
		return local(ctx, script)
	}
	for range b.pairs {
		used := s.daemons[0].cpu() + s.daemons[1].cpu()
		start := time.Now()
		if err := probeOnce(ctx, s.probeURL("test=read_lat")); err != nil {
			return err
		}
		took := time.Since(start)
		if err := pause(ctx, 20*time.Millisecond); err != nil { // the daemons' work after the answer counts too
			return err
		}
		note(0, took, s.daemons[0].cpu()+s.daemons[1].cpu()-used)

		used = childrenCPU()
		if _, err := timing.both(ctx, perftestPort, server, client); err != nil {
			return err
		}
		note(1, clientTook, childrenCPU()-used)
	}
	b.print(row{name: name + "request to answer", unit: "ms", target: atMost(0.05)}, wall[0], wall[1])
	b.print(row{name: name + "CPU time of both ends", unit: "ms", target: atMost(0.05)}, cpu[0], cpu[1])
	return nil
}

func probeOnce(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "\nprobe_success 1") {
		return fmt.Errorf("the probe failed:\n%s", body)
	}
	return nil
}

// childrenCPU covers the children that have ended.
func childrenCPU() time.Duration {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // it cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
