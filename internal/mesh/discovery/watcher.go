package discovery

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Watcher reads its sources again and again.
type Watcher struct {
	options Options
	logger  *slog.Logger
	changed func()
	reader  *reader
	wg      sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	applied bool
	static  []spec.Target
	port    uint16
	sources []*watched
	// holding keeps the merged list as it is until a reload's new sources have been read. Otherwise
	// peers that only move from one source to another would go and come back, and lose their counters.
	holding     bool
	stale       bool // the merged list must be built again
	peers       []Peer
	connections []Connection
}

type watched struct {
	source
	cancel context.CancelFunc

	// The Watcher's lock guards the rest.
	tried    bool
	found    *found
	size     size
	err      error
	failures uint64
}

// NewWatcher returns a Watcher with no sources. It calls changed, which must not block, whenever
// [Watcher.List] has something new. The logger may be nil.
func NewWatcher(o Options, logger *slog.Logger, changed func()) *Watcher {
	return &Watcher{options: o, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), changed: changed, reader: newReader()}
}

// Apply sets the sources, and does not wait for them. One that remains keeps its list.
func (w *Watcher) Apply(peers config.Peers) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	w.refresh()
	old := w.sources
	w.static, w.port, w.sources, w.stale = peers.Static, peers.Port, nil, true
	w.holding, w.applied = w.applied && len(w.peers) > 0, true
	for _, s := range w.options.sources(peers) {
		if i := slices.IndexFunc(old, func(o *watched) bool { return o.key == s.key }); i >= 0 {
			w.sources = append(w.sources, old[i])
			old = slices.Delete(old, i, i+1)
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		added := &watched{source: s, cancel: cancel, found: &found{}}
		w.sources = append(w.sources, added)
		w.wg.Go(func() { w.watch(ctx, added) })
	}
	for _, s := range old {
		s.cancel()
	}
}

// List returns the current list, which must not be changed.
func (w *Watcher) List() List {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refresh()
	list := List{Peers: w.peers, Connections: w.connections}
	if len(w.static) > 0 {
		list.Sources = append(list.Sources, Health{Kind: Static, Targets: len(w.static)})
	}
	for _, s := range w.sources {
		if s.tried {
			list.Sources = append(list.Sources, Health{s.kind, s.name, s.err, len(s.found.peers) + len(s.found.connections), s.failures})
		}
	}
	return list
}

func (w *Watcher) refresh() {
	if w.holding = w.holding && slices.ContainsFunc(w.sources, untried); w.holding || !w.stale {
		return
	}
	lists := make([]*found, len(w.sources))
	for i, s := range w.sources {
		lists[i] = s.found
	}
	w.peers, w.connections = merge(w.static, lists, w.port)
	w.stale = false
}

func untried(s *watched) bool { return !s.tried }

func (w *Watcher) pending() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.sources, untried)
}

// abandon fails the sources that are still at their first reading.
func (w *Watcher) abandon(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.sources {
		if !s.tried {
			s.tried, s.err, s.failures = true, err, 1
		}
	}
}

// Close stops the sources. It does not wait for a read that hangs in the kernel, as on a dead NFS mount.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.closed = true
	for _, s := range w.sources {
		s.cancel()
	}
	w.mu.Unlock()
	w.wg.Wait()
}

func (w *Watcher) watch(ctx context.Context, s *watched) {
	const firstRetry = 2 * time.Second
	for retry := firstRetry; ; {
		wait := s.every
		if w.readOnce(ctx, s) {
			retry = firstRetry
		} else {
			wait = min(retry, s.every)
			retry = 2 * wait
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// readOnce reports a read that outlasts its time, and then still waits for it, so that hung reads do not pile up.
func (w *Watcher) readOnce(ctx context.Context, s *watched) bool {
	type reading struct {
		found *found
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	done := make(chan reading, 1)
	go func() {
		f, err := s.read(limited, room{w.reader, func(needed size) error { return w.claim(s, needed) }})
		done <- reading{f, err}
	}()
	overdue := time.After(readTimeout + time.Second)
	for {
		select {
		case <-ctx.Done():
			return false
		case <-overdue:
			w.store(s, nil, fmt.Errorf("reading it has taken over %s", readTimeout))
		case r := <-done:
			if ctx.Err() == nil {
				w.store(s, r.found, r.err)
			}
			return r.err == nil
		}
	}
}

// claim lets a source's lists have a size, if that leaves all sources within their limit. It may always shrink.
func (w *Watcher) claim(s *watched, needed size) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	total := sizeOf(w.static).plus(needed)
	for _, other := range w.sources {
		if other != s {
			total = total.plus(other.size)
		}
	}
	if grows := needed.hosts > s.size.hosts || needed.text > s.size.text; grows && !total.fits() {
		return errNoRoom
	}
	s.size = needed
	return nil
}

func (w *Watcher) store(s *watched, f *found, err error) {
	w.mu.Lock()
	moved, first, failedBefore := f != nil && !f.equal(s.found), !s.tried, s.err != nil
	// The text of a network error changes with each source port, so only a file's counts as news.
	news := err != nil && (!failedBefore || s.kind == Files && err.Error() != s.err.Error())
	counted := news || err != nil && s.kind != Files // a bad file is not read again until it changes
	if moved {
		s.found, w.stale = f, true
	}
	if counted {
		s.failures++
	}
	s.tried, s.err = true, err
	w.mu.Unlock()

	recovered := err == nil && failedBefore
	if news {
		w.logger.Warn("A source of peers failed, and its last good list stays in use", "kind", s.kind, "source", s.name, "err", err)
	} else if recovered {
		w.logger.Info("A source of peers works again", "kind", s.kind, "source", s.name)
	}
	if moved || first || counted || recovered {
		w.changed()
	}
}
