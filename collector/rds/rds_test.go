package rds

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/prometheus/common/expfmt"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

var (
	update = flag.Bool("update", false, "rewrite the golden scrapes")
	quiet  = slog.New(slog.DiscardHandler)

	a, b, dead = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2"), netip.MustParseAddr("192.0.2.9")
	a6, b6     = netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2")
	up         = rdsinfo.State{Connected: true}
	tos0       = some[uint8](0)
	tos32      = some[uint8](32)
)

func some[T any](v T) rdsinfo.Optional[T] { return rdsinfo.Optional[T]{Value: v, Valid: true} }

type unchecked func(chan<- prometheus.Metric)

func (unchecked) Describe(chan<- *prometheus.Desc)      {}
func (u unchecked) Collect(ch chan<- prometheus.Metric) { u(ch) }

// scrape fails the test on anything that a registry or promlint refuses, such as a label set that repeats.
func scrape(t *testing.T, c *Collector) (text string, updateErr error) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(unchecked(func(ch chan<- prometheus.Metric) { updateErr = c.Update(t.Context(), ch) }))
	families, err := registry.Gather()
	problems, lintErr := promlint.NewWithMetricFamilies(families).Lint()
	if err != nil || lintErr != nil || len(problems) > 0 {
		t.Fatal(err, lintErr, problems)
	}
	var out strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&out, family); err != nil {
			t.Fatal(err)
		}
	}
	return out.String(), updateErr
}

func of(logger *slog.Logger, s *rdsinfo.Snapshot) *Collector {
	c := New(logger, Options{})
	c.read = func(visit rdsinfo.Visitor, _ ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
		for table, messages := range map[rdsinfo.Table][]rdsinfo.Message{rdsinfo.SendQueue: s.SendQueue, rdsinfo.ReceiveQueue: s.ReceiveQueue} {
			for _, m := range messages {
				visit(table, m)
			}
		}
		return s, nil
	}
	return c
}

func mainline() *rdsinfo.Snapshot {
	ring := func(local, remote netip.Addr, tos rdsinfo.Optional[uint8]) rdsinfo.RDMAConnection {
		return rdsinfo.RDMAConnection{
			Local: local, Remote: remote, LocalGID: a6, RemoteGID: b6, TOS: tos, ServiceLevel: tos0,
			MaxSendWR: 256, MaxReceiveWR: 1024, MaxSendSGE: 8, MaxMRs: 4096, MRPages: 257, CacheAllocs: some[uint32](12),
		}
	}
	return &rdsinfo.Snapshot{
		Counters: []rdsinfo.Counter{{Name: "conn_reset", Value: 1}, {Name: "ib_rx_total_frags", Value: 2051}, {Name: "Not yet known", Value: 5}},
		Connections: []rdsinfo.Connection{
			{Local: a, Remote: b, Transport: "infiniband", TOS: tos32, NextTX: 2, NextRX: 3, State: up},
			{Local: a, Remote: dead, Transport: "infiniband", TOS: tos0, NextTX: 4, State: rdsinfo.State{Connecting: true}},
			// Two that differ only in a TOS that the kernel does not give.
			{Local: a6, Remote: b6, Transport: "infiniband", NextTX: 10, State: up},
			{Local: a6, Remote: b6, Transport: "infiniband", NextTX: 20},
			{Local: a6, Remote: b6, Transport: "tcp", TOS: tos0, NextTX: 1, State: up},
		},
		RDMAConnections: []rdsinfo.RDMAConnection{ring(a, b, tos32), {Local: a, Remote: dead, TOS: tos0}, ring(a6, b6, tos0), {Local: a6, Remote: b6, TOS: tos32}},
		TCPSockets: []rdsinfo.TCPSocket{
			{Local: a6, Remote: b6, LocalPort: 1, DataRemaining: 7, LastExpectedUna: 10, LastSeenUna: 1<<32 - 20},
			{Local: a6, Remote: b6, LocalPort: 2, DataRemaining: 1},
			{Local: a, Remote: b, LastExpectedUna: 123456},
		},
		Sockets:      []rdsinfo.Socket{{Bound: a, SendBuffer: 100, ReceiveBuffer: 200}, {Bound: a6, SendBuffer: 100}, {}},
		SendQueue:    []rdsinfo.Message{{Local: a, Remote: dead, TOS: tos0, Bytes: 11}, {Local: a, Remote: b, TOS: tos32}, {Local: a, Remote: dead, TOS: tos0, Bytes: 22}},
		ReceiveQueue: []rdsinfo.Message{{Local: a6, Remote: b6, TOS: tos32, Bytes: 300}},
		Errors:       map[rdsinfo.Table]error{rdsinfo.Paths: rdsinfo.ErrUnsupported},
	}
}

func uek() *rdsinfo.Snapshot {
	return &rdsinfo.Snapshot{
		Connections: []rdsinfo.Connection{{Local: a, Remote: b, Transport: "infiniband", TOS: tos0, State: up}},
		RDMAConnections: []rdsinfo.RDMAConnection{{
			Local: a, Remote: b, LocalGID: a6, TOS: tos0, MaxSendWR: 256, FragmentBytes: some[uint32](16384),
			SendCredits: some[uint16](5), PostCredits: some[uint16](6), QP: some[int32](77),
			SendAllocs: some[uint32](2), SendFrees: some[uint32](1<<32 - 1), ReceiveAllocs: some[uint32](1000), ReceiveFrees: some[uint32](1),
			SentBytes: some[uint64](10), ReceivedBytes: some[uint64](20), ReadBytes: some[uint64](30), WrittenBytes: some[uint64](40),
		}},
		Sockets: []rdsinfo.Socket{{Bound: a, PID: some[int32](99), Congested: some(true)}, {Bound: a, Congested: some(false)}},
		Paths: []rdsinfo.ConnectionPaths{{Local: a, Remote: b, Transport: "infiniband", Paths: []rdsinfo.Path{
			{LastAttempt: time.Unix(100, 0), LastConnect: time.Unix(101, 0), ConnectAttempts: 1, State: up},
			{Index: 1, LastReset: time.Unix(200, 0), DisconnectReason: 21},
		}}},
		Errors: map[rdsinfo.Table]error{rdsinfo.TCPSockets: rdsinfo.ErrUnsupported},
	}
}

func TestGolden(t *testing.T) {
	for path, s := range map[string]*rdsinfo.Snapshot{"testdata/mainline.prom": mainline(), "testdata/uek.prom": uek()} {
		got, err := scrape(t, of(quiet, s))
		if *update {
			err = errors.Join(err, os.WriteFile(path, []byte(got), 0o644))
		}
		want, readErr := os.ReadFile(path)
		if diff := cmp.Diff(string(want), got); diff != "" || err != nil || readErr != nil {
			t.Errorf("%s: %v, %v (-want +got; -update rewrites it):\n%s", path, err, readErr, diff)
		}
	}
}

func TestRepeatedRowsAndManySocketsAddNoSeries(t *testing.T) {
	for _, build := range []func() *rdsinfo.Snapshot{mainline, uek} {
		s := build()
		s.Counters, s.Connections, s.Paths = slices.Repeat(s.Counters, 2), slices.Repeat(s.Connections, 2), slices.Repeat(s.Paths, 2)
		s.RDMAConnections, s.TCPSockets = slices.Repeat(s.RDMAConnections, 2), slices.Repeat(s.TCPSockets, 2)
		c := s.Connections[0]
		for i := range 100_000 {
			s.Sockets = append(s.Sockets, rdsinfo.Socket{Bound: a, BoundPort: uint16(i), Inode: some(uint64(i))})
			s.ReceiveQueue = append(s.ReceiveQueue, rdsinfo.Message{Local: c.Local, Remote: c.Remote, TOS: c.TOS, LocalPort: uint16(i)})
		}
		few, _ := scrape(t, of(quiet, build()))
		many, _ := scrape(t, of(quiet, s))
		if few, many := strings.Count(few, "\n"), strings.Count(many, "\n"); few != many {
			t.Errorf("%d lines grew to %d", few, many)
		}
	}
}

func TestQuietWithoutRDS(t *testing.T) {
	var log bytes.Buffer
	text, err := scrape(t, New(slog.New(slog.NewTextHandler(&log, nil)), Options{Sysfs: t.TempDir()}))
	if text != "" || err != nil || log.Len() > 0 {
		t.Errorf("%q, %v, %q", text, err, &log)
	}
}

func TestFailedTableIsAbsentAndLoggedOnce(t *testing.T) {
	s := mainline()
	s.SendQueue, s.Errors[rdsinfo.SendQueue] = nil, rdsinfo.ErrTooLarge
	var log bytes.Buffer
	c := of(slog.New(slog.NewTextHandler(&log, nil)), s)
	for range 3 {
		text, err := scrape(t, c)
		if !errors.Is(err, rdsinfo.ErrTooLarge) || strings.Contains(text, `queue="send"`) || !strings.Contains(text, `queue="receive"`) ||
			!strings.Contains(text, `table_supported{table="send_queue"} 1`) || !strings.Contains(text, `table_success{table="send_queue"} 0`) {
			t.Fatalf("%v\n%s", err, text)
		}
	}
	if lines := strings.Count(log.String(), "\n"); lines != 1 {
		t.Errorf("%d log lines:\n%s", lines, &log)
	}
}

func TestMessagesWithoutAddressesLeaveNoFalseZero(t *testing.T) {
	s := mainline()
	s.SendQueue = []rdsinfo.Message{{TOS: tos0, Bytes: 11}}
	text, _ := scrape(t, of(quiet, s))
	if !strings.Contains(text, `queue_bytes{local="",queue="send",remote="",tos="0"} 11`) || strings.Count(text, `queue="send"`) != 2 {
		t.Error(text)
	}
}

func TestScrapesShareOneReadAndOutliveAStuckOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, reads, release := New(quiet, Options{}), 0, make(chan struct{})
		c.read = func(rdsinfo.Visitor, ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
			reads++
			<-release
			return mainline(), nil
		}
		start := time.Now()
		for range 3 {
			var scrapes sync.WaitGroup
			for range 5 {
				scrapes.Go(func() {
					if c.Update(context.Background(), nil) == nil {
						t.Error("no error from a stuck read")
					}
				})
			}
			scrapes.Wait()
		}
		if waited := time.Since(start); waited != defaultTimeout {
			t.Errorf("waited %s in all", waited)
		}
		close(release)
		synctest.Wait()
		if text, err := scrape(t, c); err != nil || text == "" || reads != 2 {
			t.Errorf("after it answers: %v, %d reads", err, reads)
		}
	})
}

func TestQueuesCanBeLeftUnread(t *testing.T) {
	for _, off := range []bool{false, true} {
		c, read := New(quiet, Options{NoQueues: off}), false
		c.read = func(_ rdsinfo.Visitor, tables ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
			read = len(tables) == 0 || slices.ContainsFunc(tables, func(t rdsinfo.Table) bool { return queueNames[t] != "" })
			return &rdsinfo.Snapshot{Connections: []rdsinfo.Connection{{Local: a, Remote: b, TOS: tos0, State: up}}}, nil
		}
		text, err := scrape(t, c)
		if err != nil || read == off || strings.Contains(text, "_queue") == off || !strings.Contains(text, "fabric_rds_connection_up") {
			t.Errorf("NoQueues is %t, the queues were read: %t, and the scrape gave %v:\n%s", off, read, err, text)
		}
	}
}
