package fleet

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
)

const (
	// longestGathering is how long a round waits for the hosts that answered promptly last time. It waits for no other.
	longestGathering = 12 * time.Second
	prompt           = time.Second
	// mostKeptAlive is the largest fleet whose connections stay open. Each takes tens of kilobytes.
	mostKeptAlive = 1000
	// addressesStand is how long a name's addresses are used before it is looked up again.
	addressesStand = time.Minute
)

// member is one entry of the list. The Fleet's lock guards it.
type member struct {
	discovery.Peer
	removed, polling, slow bool
	// miss is nil while it reports.
	miss       *Miss
	to         allow.Destination
	resolvedAt time.Time

	// name is its own, and seen when its last report came.
	name  string
	seen  time.Time
	stamp string
	// incidents has its latest few, and endedAfter what to ask for to keep them up to date.
	incidents  []fabric.Incident
	endedAfter time.Time
}

func (m *member) key() string { return m.Target.String() }

// gather asks every host that is not still being asked.
func (f *Fleet) gather(ctx context.Context) {
	var awaited sync.WaitGroup
	f.mu.Lock()
	keepAlive := len(f.members) <= mostKeptAlive
	for _, m := range f.members {
		if m.polling {
			continue
		}
		m.polling = true
		if m.slow {
			f.polls.Go(func() { f.poll(ctx, m, f.slow, false) })
			continue
		}
		awaited.Add(1)
		f.polls.Go(func() {
			defer awaited.Done()
			f.poll(ctx, m, f.quick, keepAlive)
		})
	}
	f.mu.Unlock()
	done := make(chan struct{})
	f.polls.Go(func() {
		awaited.Wait()
		close(done)
	})
	select {
	case <-done:
	case <-time.After(longestGathering):
	}
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (f *Fleet) poll(ctx context.Context, m *member, turns chan struct{}, keepAlive bool) {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
	case <-ctx.Done():
		return
	}
	body, start := bodies.Get().(*bytes.Buffer), time.Now()
	defer bodies.Put(body)
	body.Reset()
	to, query, missed := f.prepare(ctx, m)
	if missed == nil {
		missed = f.client.Load().fetch(ctx, call{to: to, path: "/api/v1/flows", query: query, timeout: fetchTimeout, keepAlive: keepAlive}, body)
	}
	took := time.Since(start)

	f.decoding <- struct{}{}
	defer func() { <-f.decoding }()
	var report *paths.Report
	if missed == nil {
		report, missed = decodeFlows(body.Bytes())
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.polling = false
	if m.removed {
		return
	}
	if missed == nil {
		missed = f.take(m, report)
	}
	f.setMiss(m, missed)
	m.slow = missed != nil || took > prompt
}

func decodeFlows(body []byte) (*paths.Report, *Miss) {
	return decode(body, func(r *paths.Report) bool { return !r.Verdicts.Time.IsZero() })
}

// prepare says where to call a host, and what to ask.
func (f *Fleet) prepare(ctx context.Context, m *member) (allow.Destination, url.Values, *Miss) {
	f.mu.Lock()
	to, fresh := m.to, time.Since(m.resolvedAt) < addressesStand
	query := url.Values{"stamp": {m.stamp}, "ended_after": {m.endedAfter.UTC().Format(time.RFC3339)}, "rail": f.Rails}
	f.mu.Unlock()
	if fresh {
		return to, query, nil
	}
	switch found, missed := resolve(ctx, f.allow, m.Target); {
	case missed == nil:
		to = found
	case missed.State == Refused || len(to.Addrs) == 0: // otherwise DNS being down loses no host
		return to, nil, missed
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.to, m.resolvedAt = to, time.Now()
	return to, query, nil
}

// take is called with the lock held.
func (f *Fleet) take(m *member, r *paths.Report) *Miss {
	name := r.Verdicts.Host
	// The entry that has a name keeps it while it reports, so that no host can displace another.
	if other := f.byName[name]; other != nil && other != m {
		m.stamp = ""
		f.links.Forget(m.key())
		return &Miss{Duplicate, fmt.Sprintf("It has the same name as %s, whose report is used.", other.Target)}
	}
	if err := f.links.Take(m.key(), r); err != nil {
		m.stamp = ""
		return &Miss{Invalid, fmt.Sprintf("Its report is not valid: %v.", err)}
	}
	f.release(m)
	m.name, m.seen, m.stamp, f.byName[name] = name, time.Now(), r.Flows.Stamp[:min(len(r.Flows.Stamp), 64)], m
	m.keepIncidents(&r.Verdicts)
	return nil
}

func (f *Fleet) release(m *member) {
	if f.byName[m.name] == m {
		delete(f.byName, m.name)
	}
}

func (f *Fleet) setMiss(m *member, missed *Miss) {
	m.miss = missed
	if missed != nil {
		f.release(m)
		f.links.Miss(m.key())
	}
}

// expire drops the reports that nothing has followed, as when a host's turn does not come.
func (f *Fleet) expire(now time.Time) {
	for _, m := range f.members {
		if m.miss == nil && now.Sub(m.seen) > f.shelf() {
			f.setMiss(m, &Miss{Waiting, "Its last report is too old, and no newer one has arrived yet."})
		}
	}
}

// keepIncidents keeps those of the host's own ports, and those that last between it and a peer.
func (m *member) keepIncidents(r *fabric.Report) {
	const most, longest = 6, 24 * time.Hour
	same := func(a, b fabric.Incident) bool { return a.Endpoint == b.Endpoint && a.Start.Equal(b.Start) }
	kept := slices.DeleteFunc(r.Incidents, func(i fabric.Incident) bool {
		return i.Subject != fabric.OwnPort && (i.Subject != fabric.Path || !i.End.IsZero())
	})
	for _, old := range m.incidents {
		if !old.End.IsZero() && r.Time.Sub(old.End) < longest && !slices.ContainsFunc(kept, func(i fabric.Incident) bool { return same(i, old) }) {
			kept = append(kept, old)
		}
	}
	// An incident's end is set in hindsight.
	m.incidents, m.endedAfter = slices.Clone(kept[:min(len(kept), most)]), r.Time.Add(-time.Minute)
	for _, i := range m.incidents {
		if i.End.IsZero() && i.Start.Before(m.endedAfter) {
			m.endedAfter = i.Start.Add(-time.Second)
		}
	}
}
