package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const (
	railCount, fanout = 8, 8
	// pingsPerSecond is what one host sends with the default modules. It answers as many.
	pingsPerSecond = railCount * fanout * 10
	window         = 15 * time.Second // with one scrape each
	windows        = 6
	megabyte       = 1e6
)

func adapters(n int) (devices []standin.Device) {
	for range n {
		devices = append(devices, standin.MLX5RoCE())
	}
	return devices
}

func (b *bench) cost(ctx context.Context) error {
	b.heading("The daemon's cost, on the stand-in")
	return errors.Join(b.busy(ctx), b.idle(ctx), b.longList(ctx))
}

// withFleet runs fanout+1 hosts in two racks with the default modules, until every pair of the first has a verdict.
func (b *bench) withFleet(ctx context.Context, use func([]daemon) error) error {
	return b.withFabric(standin.Options{RoundTrip: setRoundTrip}, func(fabric *standin.Fabric) (err error) {
		addresses, fleet := make([]string, fanout+1), make([]daemon, fanout+1)
		for i := range addresses {
			if addresses[i], err = freeAddress(); err != nil {
				return err
			}
		}
		list := filepath.Join(b.scratch, "hosts")
		var lines []byte
		for i, address := range addresses {
			lines = fmt.Appendf(lines, "%s rack=rack-%d-of-fleet\n", address, i%2)
		}
		cables := filepath.Join(b.scratch, "cables.csv")
		if err := errors.Join(os.WriteFile(list, lines, 0o600), os.WriteFile(cables, cableMap(len(addresses)), 0o600)); err != nil {
			return err
		}
		for i := range slices.Backward(addresses) { // the first starts last, and so finds all its peers there
			address := addresses[i]
			host := fabric.AddHost(fmt.Sprint("host-", i, "-of-fleet"), adapters(railCount)...)
			if fleet[i], err = b.serve(ctx, host, address, "peers: {files: ["+list+"]}\ncables: "+cables); err != nil {
				return err
			}
			defer fleet[i].stop()
		}
		if err := fleet[0].awaitVerdicts(ctx, 2*railCount*fanout); err != nil {
			return err
		}
		return use(fleet)
	})
}

// cableMap gives each port of the small fleet a switch port and a cable.
func cableMap(hosts int) []byte {
	text := []byte("host,device,switch,switch_port,cable\n")
	for i := range hosts {
		for rail := range railCount {
			text = fmt.Appendf(text, "host-%[1]d-of-fleet,mlx5_%[2]d,rack-%[1]d-of-fleet-leaf%[2]d,Ethernet1/%[1]d,host-%[1]d-of-fleet-cable%[2]d\n", i, rail)
		}
	}
	return text
}

func (d daemon) awaitVerdicts(ctx context.Context, n float64) error {
	var last rig.Metrics
	err := await(ctx, "every pair to pass", func() (bool, error) {
		m, err := d.metrics()
		last = m
		return m.Sum("fabric_probe_success") == n, err
	})
	if err != nil {
		return fmt.Errorf("%w\n%s", err, last.Grep("fabric_probe_failures_total"))
	}
	return nil
}

// shares returns each process's use of a core in percent, over each of some windows. each runs before every one.
func shares(ctx context.Context, each func(), processes ...process) ([][]float64, error) {
	used := make([][]float64, len(processes))
	for range windows {
		before, start := make([]time.Duration, len(processes)), time.Now()
		for i, p := range processes {
			before[i] = p.cpu()
		}
		each()
		if pause(ctx, window) != nil {
			return nil, ctx.Err()
		}
		for i, p := range processes {
			used[i] = append(used[i], 100*(p.cpu()-before[i]).Seconds()/time.Since(start).Seconds())
		}
	}
	return used, nil
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func (b *bench) busy(ctx context.Context) error {
	const name = "8 ports with 8 peers each, probing, probed and scraped: "
	if !b.wanted(name) {
		return nil
	}
	return b.withFleet(ctx, func(fleet []daemon) error {
		echo, stop, err := b.startEchoes(ctx)
		if err != nil {
			return err
		}
		defer stop()
		before, err := fleet[0].metrics()
		if err != nil {
			return err
		}
		start, resident := time.Now(), 0.0
		used, err := shares(ctx, func() {
			m, _ := fleet[0].metrics()
			resident = max(resident, m.Sum("process_resident_memory_bytes"))
		}, fleet[0].process, echo)
		if err != nil {
			return err
		}
		after, err := fleet[0].metrics()
		rate := func(name string) float64 { return (after.Sum(name) - before.Sum(name)) / time.Since(start).Seconds() }
		if sent, answered := rate("fabric_probe_pings_total"), rate("fabric_exporter_pings_answered_total"); err != nil || min(sent, answered) < 0.9*pingsPerSecond {
			return errors.Join(err, fmt.Errorf("the daemon sent %.0f and answered %.0f pings a second, and not %d", sent, answered, pingsPerSecond))
		}
		b.print(row{name: name + "resident memory", unit: "MB", target: atMost(1)}, []float64{max(resident, after.Sum("process_resident_memory_bytes")) / megabyte}, []float64{40})
		b.print(row{name: name + "the same, without the pages of the program's and libc's files", unit: "MB"}, []float64{fleet[0].ownMemory() / megabyte},
			[]float64{40})
		b.print(row{name: name + "CPU", unit: "%", target: atMost(1)}, used[0], slices.Repeat([]float64{4}, windows))
		b.print(row{name: name + "CPU, against a bare echo in C over Unix sockets", unit: "%"}, used[0], used[1])
		return nil
	})
}

func (b *bench) idle(ctx context.Context) error {
	const name = "No peers, with 8 ports open: CPU"
	if !b.wanted(name) {
		return nil
	}
	return b.withFabric(standin.Options{}, func(fabric *standin.Fabric) error {
		d, err := b.serve(ctx, fabric.AddHost("idle", adapters(railCount)...), "", "")
		if err != nil {
			return err
		}
		defer d.stop()
		if _, err := d.metrics(); err != nil { // opens the devices
			return err
		}
		used, err := shares(ctx, func() {}, d.process)
		if err == nil {
			b.print(row{name: name, unit: "%", target: atMost(1)}, []float64{mean(used[0])}, []float64{0.1})
		}
		return err
	})
}

var listedPeer = regexp.MustCompile(`fabric_peer_info\{peer="(127\.[0-9.]+:\d+)"`)

// listed runs a host whose list has that many peers, all on loopback. Only those that it picks are started.
func (b *bench) listed(ctx context.Context, size int) (after rig.Metrics, pings float64, err error) {
	err = b.withFabric(standin.Options{RoundTrip: setRoundTrip}, func(fabric *standin.Fabric) error {
		address, err := freeAddress()
		if err != nil {
			return err
		}
		_, port, _ := strings.Cut(address, ":")
		config := fmt.Sprintf(`peers: {static: [%s, "127.1.[1-%d].[1-100]:%s"]}`, address, size/100, port)
		d, err := b.serve(ctx, fabric.AddHost("subject", adapters(1)...), address, config)
		if err != nil {
			return err
		}
		defer d.stop()
		var chosen [][]string
		if err := await(ctx, "its choice of peers", func() (bool, error) {
			m, err := d.metrics()
			chosen = listedPeer.FindAllStringSubmatch(m.Text, -1)
			return len(chosen) == fanout, err
		}); err != nil {
			return err
		}
		for i, peer := range chosen {
			other, err := b.serve(ctx, fabric.AddHost(fmt.Sprint("peer", i), adapters(1)...), peer[1], "")
			if err != nil {
				return err
			}
			defer other.stop()
		}
		if err := d.awaitVerdicts(ctx, 2*fanout); err != nil {
			return err
		}
		before, err := d.metrics()
		if err = errors.Join(err, pause(ctx, window)); err != nil {
			return err
		}
		after, err = d.metrics()
		pings = (after.Sum("fabric_probe_pings_total") - before.Sum("fabric_probe_pings_total")) / window.Seconds()
		return err
	})
	return after, pings, err
}

func series(m rig.Metrics) float64 {
	return float64(strings.Count(m.Text, "\n") - strings.Count(m.Text, "\n#") - 1)
}

func (b *bench) longList(ctx context.Context) error {
	const name = "A list of 10,000 peers against one of 100, on one port: "
	if !b.wanted(name) {
		return nil
	}
	long, longPings, err := b.listed(ctx, 10000)
	if err != nil {
		return err
	}
	short, shortPings, err := b.listed(ctx, 100)
	if err != nil {
		return err
	}
	one := func(what, unit string, goal target, ours, theirs float64) {
		b.print(row{name: name + what, unit: unit, target: goal}, []float64{ours}, []float64{theirs})
	}
	const resident = "process_resident_memory_bytes"
	one("pings, counted once a second", "/s", atMost(1.05), longPings, shortPings)
	one("series", "", atMost(1), series(long), series(short))
	one("more resident memory", "MB", atMost(1), (long.Sum(resident)-short.Sum(resident))/megabyte, 10)
	return nil
}
