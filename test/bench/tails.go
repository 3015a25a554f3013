package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// scrapeGap has a test of 200,000 round trips meet several scrapes and collections at each end.
const scrapeGap = 100 * time.Millisecond

// tails compares p99 while both daemons are scraped, with their garbage collectors set to run at nearly every scrape.
func (b *bench) tails(ctx context.Context, s stand) error {
	const iterations = "200000"
	for _, test := range latencyTests {
		ours := func() (float64, error) {
			m, err := rig.Read(s.probeURL("test=" + test[0] + "&iterations=" + iterations))
			if err != nil {
				return 0, err
			}
			_, text, _ := strings.Cut(m.Grep(`probe_rtt_seconds{quantile="0.99"}`), " ")
			seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return seconds * 1e6, err
		}
		theirs := s.figure(ctx, test[1]+" -s 8 -n "+iterations, func(p perftestRow) float64 { return p.roundTrip(test[1], p99Column) * 1e6 })
		name := "p99 of `" + test[0] + "` "
		if err := errors.Join(
			b.compare(row{name + "under 10 scrapes a second, against perftest's when quiet", "µs", atMost(1.1), s.scraped(ctx, scrapeGap, ours), theirs}),
			// Scrapers that never pause want two cores of their own, so perftest meets them too.
			b.compare(row{name + "with both tools under scrapes that never pause", "µs", atMost(1.1), s.scraped(ctx, 0, ours), s.scraped(ctx, 0, theirs)}),
		); err != nil {
			return err
		}
	}
	return nil
}

// scraped runs measure under scrapes, and fails if a daemon collected no garbage meanwhile.
func (s stand) scraped(ctx context.Context, gap time.Duration, measure func() (float64, error)) func() (float64, error) {
	return func() (float64, error) {
		scraping, stop := context.WithCancel(ctx)
		var scrapers sync.WaitGroup
		var collections [2][]float64
		for i, d := range s.daemons {
			scrapers.Go(func() {
				for err := error(nil); err == nil; err = pause(scraping, gap) {
					if m, err := d.metrics(); err == nil {
						collections[i] = append(collections[i], m.Sum("go_memstats_last_gc_time_seconds"))
					}
				}
			})
		}
		figure, err := measure()
		stop()
		scrapers.Wait()
		for _, seen := range collections {
			if err == nil && (len(seen) < 2 || seen[0] == seen[len(seen)-1]) {
				err = errors.New("a daemon was not scraped, or collected no garbage, during the test")
			}
		}
		return figure, err
	}
}
