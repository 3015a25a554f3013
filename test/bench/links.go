package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
)

// links runs the trials of the simulated routed fabric. Its times are virtual, so they do not depend on the machine.
func (b *bench) links(ctx context.Context) error {
	fmt.Fprint(b.out, "\n### Links on simulated fabrics\n| | Result | Target | |\n|---|---|---|---|\n")
	for _, tiers := range []int{2, 3} {
		b.linkRows(ctx, fmt.Sprintf("500 hosts, %d tiers", tiers), 20*time.Second, func() []simfleet.LinkResult {
			return eachSeed(ctx, b.seeds, func(seed uint64) simfleet.LinkResult {
				return simfleet.RunLinks(simfleet.LinkFleet(seed, 500, 1, tiers))
			})
		})
	}
	b.quietDays(ctx)
	// Each of these takes about 7 GB.
	b.linkRows(ctx, fmt.Sprintf("%d hosts with 8 rails", b.fleetSize), 35*time.Second, func() []simfleet.LinkResult {
		return eachSeed(ctx, min(b.seeds, 3), func(seed uint64) simfleet.LinkResult {
			return simfleet.RunLinks(simfleet.LinkFleet(seed, b.fleetSize, 8, max(4-int(seed+1)/2, 2)))
		})
	})
	return ctx.Err()
}

func (b *bench) linkRows(ctx context.Context, name string, deadWithin time.Duration, run func() []simfleet.LinkResult) {
	if !b.wanted(name) {
		return
	}
	var dead, lossy simfleet.LinkScores
	coverage := 1.0
	for _, r := range run() {
		dead.Add(r.Dead)
		lossy.Add(r.Lossy)
		coverage = min(coverage, r.Coverage)
	}
	if ctx.Err() != nil {
		return
	}
	for _, wrong := range slices.Concat(dead.Ours.Wrong, lossy.Ours.Wrong) {
		fmt.Fprintln(b.out, "named wrongly:", wrong)
	}
	b.verdictRow(ctx, name+": links that flows cover", "", true, "%.2f%% at least", 100*coverage)
	b.linkRow(ctx, name+": one dead link", dead, deadWithin)
	b.linkRow(ctx, name+": 1 to 10 lossy links", lossy, 2*time.Minute)
}

func (b *bench) linkRow(ctx context.Context, name string, s simfleet.LinkScores, within time.Duration) {
	describe := func(s simfleet.LinkScore) string {
		found := slices.DeleteFunc(slices.Sorted(slices.Values(s.Took)), func(took time.Duration) bool { return took == simfleet.Never })
		text := fmt.Sprintf("%d of %d in time, and %d sound links", s.Found(within), len(s.Took), len(s.Wrong))
		if len(found) > 0 {
			text += fmt.Sprintf("; median %s, longest %s", found[len(found)/2], found[len(found)-1])
		}
		return text
	}
	found := s.Ours.Found(within)
	met := 100*found >= 95*len(s.Ours.Took) && 100*found >= 95*(found+len(s.Ours.Wrong))
	b.verdictRow(ctx, name, "95% within "+within.String()+", and 95% right", met,
		"%s; %d by the near end only. 007: %s", describe(s.Ours), s.Ours.NearEndOnly, describe(s.Votes))
}

func (b *bench) quietDays(ctx context.Context) {
	const name = "no fault: a day each of 2 and 3 tiers"
	if !b.wanted(name) {
		return
	}
	var sum simfleet.LinkScores
	for _, s := range eachSeed(ctx, 2, func(seed uint64) simfleet.LinkScores {
		r := simfleet.NewRouted(simfleet.LinkFleet(seed, 500, 1, 1+int(seed)))
		return r.Watch(24 * time.Hour)
	}) {
		sum.Add(s)
	}
	b.verdictRow(ctx, name, "none", len(sum.Ours.Wrong) == 0, "%d links named %v. 007: %d", len(sum.Ours.Wrong), sum.Ours.Wrong, len(sum.Votes.Wrong))
}
