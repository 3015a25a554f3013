package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

// eachSeed runs a trial for the seeds from 1, on all cores.
func eachSeed[T any](ctx context.Context, seeds int, trial func(seed uint64) T) []T {
	results := make([]T, seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < seeds && ctx.Err() == nil; i++ {
		group.Go(func() error {
			results[i] = trial(uint64(i + 1))
			return nil
		})
	}
	_ = group.Wait() // none returns an error
	return results
}

// verdictRow prints one row, unless the run was interrupted.
func (b *bench) verdictRow(ctx context.Context, name, target string, met bool, format string, args ...any) {
	if ctx.Err() != nil {
		return
	}
	b.missed = b.missed || !met
	fmt.Fprintf(b.out, "| %s | %s | %s | %s |\n", name, fmt.Sprintf(format, args...), target, map[bool]string{true: "met", false: "MISSED"}[met])
}

// timedRow wants 95 of 100 seeds within a limit. A seed that fails counts as over it.
func (b *bench) timedRow(ctx context.Context, name string, limit time.Duration, trial func(seed uint64) (time.Duration, error)) {
	if !b.wanted(name) {
		return
	}
	times := eachSeed(ctx, b.seeds, func(seed uint64) time.Duration {
		took, err := trial(seed)
		if err != nil {
			fmt.Fprintf(b.out, "%s: %.600s\n", name, err.Error())
			return 24 * time.Hour
		}
		return took
	})
	slices.Sort(times)
	within, _ := slices.BinarySearch(times, limit+1)
	b.verdictRow(ctx, name, "95% within "+limit.String(), 100*within >= 95*b.seeds,
		"%d of %d seeds; median %s, 95th percentile %s", within, b.seeds, times[len(times)/2], times[(95*len(times)+99)/100-1])
}

// verdicts runs the trials of the simulated fleet. Its times are virtual, so they do not depend on the machine.
func (b *bench) verdicts(ctx context.Context) error {
	fmt.Fprint(b.out, "\n### Port verdicts on the simulated fleet\n| | Result | Target | |\n|---|---|---|---|\n")
	for _, t := range simfleet.Trials() {
		b.timedRow(ctx, t.Name, t.Within, t.Run)
	}
	b.timedRow(ctx, "a blackout of 3 s: the error of its times", time.Second, func(seed uint64) (time.Duration, error) {
		return simfleet.RunBlackout(seed, 3*time.Second)
	})
	for name, physical := range map[string]bool{"always busy: 1% loss with physical errors": true, "always busy: 1% loss without": false} {
		b.timedRow(ctx, name, 20*time.Minute, func(seed uint64) (time.Duration, error) { return simfleet.RunBusy(seed, physical) })
	}
	b.manyFaults(ctx)
	b.lossyUplink(ctx)
	b.falseFaults(ctx)
	return ctx.Err()
}

func (b *bench) manyFaults(ctx context.Context) {
	const name = "5% of all ports faulty at once"
	if !b.wanted(name) {
		return
	}
	var sum simfleet.Score
	for _, s := range eachSeed(ctx, max(b.seeds/6, 1), func(seed uint64) simfleet.Score {
		o := simfleet.TrialFleet(seed)
		o.Hosts = 480
		return simfleet.RunMany(o, 15*time.Minute)
	}) {
		sum = simfleet.Score{Faulty: sum.Faulty + s.Faulty, Named: sum.Named + s.Named, NamedRightly: sum.NamedRightly + s.NamedRightly}
	}
	b.verdictRow(ctx, name, "99% each way", 100*sum.NamedRightly >= 99*max(sum.Faulty, sum.Named),
		"%d of %d named within 15 min, and %d sound ports", sum.NamedRightly, sum.Faulty, sum.Named-sum.NamedRightly)
}

func (b *bench) lossyUplink(ctx context.Context) {
	const name = "a labelled rack's uplink loses 0.2% to 100%"
	if !b.wanted(name) {
		return
	}
	losses, blamed := []float64{0.002, 0.01, 0.05, 0.2, 1}, 0
	for _, n := range eachSeed(ctx, b.seeds, func(seed uint64) int { return len(simfleet.RunUplink(seed, losses[int(seed)%len(losses)])) }) {
		blamed += n
	}
	b.verdictRow(ctx, name, "none", blamed == 0, "%d ports blamed in %d seeds", blamed, b.seeds)
}

// falseFaults runs sound fleets with jobs. The finer a run is, the fewer days it can cover.
func (b *bench) falseFaults(ctx context.Context) {
	const day, hosts = 24 * time.Hour, 64
	fleet := func(seed uint64) simfleet.Options {
		return simfleet.Options{Seed: seed, Hosts: hosts, Labelled: true, Background: simfleet.Background, Jobs: simfleet.SomeJobs}
	}
	byCounts := func(interval time.Duration) func(uint64, time.Duration) int {
		return func(seed uint64, length time.Duration) int {
			faults := simfleet.RunByCounts(fleet(seed), length, interval)
			for _, f := range faults[:min(len(faults), 3)] {
				fmt.Fprintf(b.out, "seed %d: %s, %s %s %.2g from %s\n", seed, f.Port, f.Cause, f.Direction, f.LossRatio, f.Start)
			}
			return len(faults)
		}
	}
	for _, row := range []struct {
		name   string
		length time.Duration // of each seed's run
		run    func(seed uint64, length time.Duration) int
	}{
		{"no fault: ping by ping", day / 100, func(seed uint64, length time.Duration) int {
			f := simfleet.New(fleet(seed))
			f.Run(length)
			return len(f.EverBlamed())
		}},
		{"no fault: counts for each second", day / 4, byCounts(time.Second)},
		{"no fault: counts for each 30 s", 16 * day, byCounts(30 * time.Second)},
	} {
		if !b.wanted(row.name) {
			continue
		}
		faults := 0
		for _, n := range eachSeed(ctx, b.seeds, func(seed uint64) int { return row.run(seed, row.length) }) {
			faults += n
		}
		b.verdictRow(ctx, row.name, "none", faults == 0, "%d false faults in %.0f port-days", faults, float64(b.seeds*hosts)*row.length.Hours()/24)
	}
}
