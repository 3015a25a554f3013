package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

// fleet runs the fleet command against simulated daemons, which share the machine with it.
// Without rack labels every flow crosses switches, which is the most work.
func (b *bench) fleet(ctx context.Context) error {
	const rails, tiers, rounds = 8, 3, 24
	fmt.Fprintf(b.out, "\n### The fleet command with %d simulated hosts\n| | Result | Target | |\n|---|---|---|---|\n", b.fleetSize)
	sim := simfleet.NewRouted(simfleet.LinkFleet(1, b.fleetSize, rails, tiers))
	sim.Learn()
	daemons, err := sim.Serve(nil)
	if err != nil {
		return err
	}
	defer daemons.Close()
	start := time.Now()
	command, url, err := b.startFleet(ctx, sim, daemons)
	if err != nil {
		return err
	}
	defer command.stop()

	// nextRound waits for one that began after a time.
	nextRound := func(after time.Time) (m rig.Metrics, err error) {
		for m.Sum("fabric_fleet_round_timestamp_seconds") <= float64(after.UnixMilli())/1000 && err == nil {
			m, _ = rig.Read(url + "/metrics") // it does not answer at first
			err = pause(ctx, 200*time.Millisecond)
		}
		return m, err
	}
	for m := (rig.Metrics{}); m.Sum("fabric_fleet_hosts", "state=reporting") < float64(b.fleetSize); {
		if m, err = nextRound(time.Now().Add(-time.Second)); err != nil || time.Since(start) > 10*time.Minute {
			return errors.Join(err, errors.New("not all hosts report"))
		}
	}
	b.verdictRow(ctx, "fetching all paths", "", true, "%.0f s", time.Since(start).Seconds())

	// The simulation moves on between the rounds, because it would otherwise take the processors that 10,000 hosts have for themselves.
	sim.Break(3, 1)
	var took []float64
	var last rig.Metrics
	for range rounds {
		sim.Run(5 * time.Second)
		if last, err = nextRound(time.Now()); err != nil {
			return err
		}
		took = append(took, last.Sum("fabric_fleet_round_seconds"))
	}
	reporting := int(last.Sum("fabric_fleet_hosts", "state=reporting"))
	b.verdictRow(ctx, "a round of gathering and blame", "15 s", slices.Max(took) <= 15 && reporting == b.fleetSize,
		"median %.1f s, longest %.1f s, over %d hosts and %.0f flows; %d of 3 dead links named", median(took), slices.Max(took), reporting,
		last.Sum("fabric_fleet_flows"), len(last.Values("fabric_link_fault")))
	usable, err := b.loadPage(ctx, url)
	if err != nil {
		return err
	}
	b.verdictRow(ctx, "the page, until it is drawn", "2 s", usable <= 2*time.Second, "%.2f s", usable.Seconds())
	peak, err := command.peakMemory()
	b.verdictRow(ctx, "the most resident memory", "1 GB", peak <= 1e9, "%.0f MB", peak/1e6)
	return err
}

func (b *bench) startFleet(ctx context.Context, sim *simfleet.Routed, daemons *simfleet.Daemons) (_ process, url string, err error) {
	address, err := freeAddress()
	config, names := filepath.Join(b.scratch, "fleet.yml"), filepath.Join(b.scratch, "routers.csv")
	err = errors.Join(err, os.WriteFile(config, []byte(`peers: {static: ["`+strings.Join(daemons.Addresses, `", "`)+`"]}`), 0o600),
		os.WriteFile(names, []byte(sim.RouterNames()), 0o600))
	if err != nil {
		return process{}, "", err
	}
	command, err := spawn(ctx, nil, b.program, "fleet", "--config.file", config, "--routers.file", names, "--no-routers.reverse-dns", "--web.listen-address", address)
	return command, "http://" + address, err
}

func (p process) peakMemory() (bytes float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kibibytes * 1024, err
}

// loadPage returns the longest of five loads, while the rounds go on. Each ends with a screenshot, for which the page must have been drawn.
func (b *bench) loadPage(ctx context.Context, url string) (longest time.Duration, err error) {
	ctx, free := chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))...)
	defer free()
	ctx, cancel := chromedp.NewContext(ctx)
	defer cancel()
	err = chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800))
	for i := 0; i < 5 && err == nil; i++ {
		start := time.Now()
		if err = chromedp.Do(ctx, chromedp.Navigate(url)); err == nil {
			_, err = chromedp.Run(ctx, chromedp.CaptureScreenshot())
		}
		longest = max(longest, time.Since(start))
	}
	if err != nil || b.picture == "" {
		return longest, err
	}
	shot, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
	return longest, errors.Join(err, os.WriteFile(b.picture, shot, 0o644))
}
