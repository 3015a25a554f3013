// Package rds exports the kernel's RDS tables to Prometheus.
//
// Rows are summed by their labels, which hold no socket's port: the number of
// series follows the number of connections, and not that of sockets or messages.
package rds

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// defaultTimeout is how long a scrape waits for the kernel.
const defaultTimeout = 3 * time.Second

// Options configure the collector. The zero value reads this host.
type Options struct {
	Sysfs string // where to look for the RDS module; default /sys
	// NoQueues leaves the message queues unread. While UEK lists a connection's, it refuses that connection's senders.
	NoQueues bool
}

// Collector exports RDS counters, connections, sockets and queues.
type Collector struct {
	logger  *slog.Logger
	timeout time.Duration
	tables  []rdsinfo.Table
	read    func(rdsinfo.Visitor, ...rdsinfo.Table) (*rdsinfo.Snapshot, error)

	mu      sync.Mutex
	current *reading             // nil while nothing is being read
	failing map[string]time.Time // when each table, or the read as a whole, last failed
}

// reading is one walk of the tables. The kernel holds locks of the data path
// while it walks them, so concurrent scrapes share one.
type reading struct {
	deadline time.Time
	done     chan struct{}
	metrics  series
	err      error
}

// New returns the collector.
func New(logger *slog.Logger, opts Options) *Collector {
	return &Collector{
		logger:  logger,
		tables:  slices.DeleteFunc(rdsinfo.Tables(), func(t rdsinfo.Table) bool { return opts.NoQueues && queueNames[t] != "" }),
		timeout: defaultTimeout,
		read:    rdsinfo.Host{Sysfs: opts.Sysfs}.Visit,
		failing: map[string]time.Time{},
	}
}

// Update sends all that could be read, and returns an error if anything failed.
// It logs a lasting failure once, so its caller need not. A host without RDS gives
// no series and no error. It is safe for concurrent use.
func (c *Collector) Update(ctx context.Context, ch chan<- prometheus.Metric) error {
	r := c.join()
	timer := time.NewTimer(time.Until(r.deadline))
	defer timer.Stop()
	select {
	case <-r.done:
		for i := range r.metrics {
			ch <- &r.metrics[i]
		}
		return r.err
	case <-timer.C:
		return c.failed("deadline", fmt.Errorf("read the RDS tables: no answer from the kernel within %s", c.timeout))
	case <-ctx.Done():
		return fmt.Errorf("read the RDS tables: %w", ctx.Err())
	}
}

func (c *Collector) join() *reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current == nil {
		r := &reading{deadline: time.Now().Add(c.timeout), done: make(chan struct{})}
		c.current = r
		go func() {
			r.metrics, r.err = c.collect()
			c.mu.Lock()
			c.current = nil
			c.mu.Unlock()
			close(r.done)
		}()
	}
	return c.current
}

func (c *Collector) collect() (series, error) {
	queued := depths{byKey: map[queueKey]*depth{}}
	s, err := c.read(queued.add, c.tables...)
	if errors.Is(err, rdsinfo.ErrNotLoaded) {
		return nil, nil
	}
	if err != nil {
		return nil, c.failed("socket", err)
	}
	// Room for the usual number, so that a large host does not copy them as they grow.
	out := make(series, 0, 32+len(s.Counters)+10*len(s.Connections)+7*len(s.RDMAConnections))
	var errs []error
	for _, table := range c.tables {
		err := s.Errors[table]
		labels := labelsFor(supportedDesc, table.String())
		supported := !errors.Is(err, rdsinfo.ErrUnsupported)
		out.gauge(supportedDesc, oneIf(supported), labels)
		if supported {
			out.gauge(tableSuccessDesc, oneIf(err == nil), labels)
			if err != nil {
				errs = append(errs, c.failed(table.String(), err))
			}
		}
	}
	out.counters(s.Counters)
	out.connections(s.Connections)
	out.rdmaConnections(s.RDMAConnections)
	out.tcpSockets(s.TCPSockets)
	out.paths(s.Paths)
	if slices.Contains(c.tables, rdsinfo.SendQueue) {
		out.queues(s, queued.byKey)
	}
	if s.Errors[rdsinfo.Sockets] == nil {
		out.sockets(s.Sockets)
	}
	return out, errors.Join(errs...)
}

// failed logs a failure when it first appears, and again only after it has been gone for an hour.
func (c *Collector) failed(subject string, err error) error {
	c.mu.Lock()
	last, known := c.failing[subject]
	c.failing[subject] = time.Now()
	c.mu.Unlock()
	if !known || time.Since(last) > time.Hour {
		c.logger.Warn("Some RDS statistics cannot be read and are left out", "err", err)
	}
	return err
}
