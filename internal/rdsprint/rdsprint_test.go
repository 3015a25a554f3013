package rdsprint

import (
	"errors"
	"flag"
	"io"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

var update = flag.Bool("update", false, "rewrite the golden files")

type printed struct {
	stdout, stderr string
	code           int
}

func output(read func(...rdsinfo.Table) (*rdsinfo.Snapshot, error), opts Options) printed {
	var stdout, stderr strings.Builder
	code := run(read, opts, &stdout, &stderr)
	return printed{stdout.String(), stderr.String(), code}
}

func some[T any](v T) rdsinfo.Optional[T] { return rdsinfo.Optional[T]{Value: v, Valid: true} }

func host(errs map[rdsinfo.Table]error) func(...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
	a, b := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	long, gid := netip.MustParseAddr("2001:db8:1:2:3:4:5:6"), netip.MustParseAddr("fe80::1")
	up := rdsinfo.State{Connected: true}
	return func(...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
		return &rdsinfo.Snapshot{
			Counters: []rdsinfo.Counter{{Name: "conn_reset", Value: 1<<64 - 1}},
			Connections: []rdsinfo.Connection{
				{Local: a, Remote: b, Transport: "infiniband", TOS: some[uint8](32), NextTX: 2, NextRX: 3, State: up},
				{Local: long, Remote: long.Next(), Transport: "tcp", State: rdsinfo.State{Sending: true, Connecting: true, Error: true}},
			},
			RDMAConnections: []rdsinfo.RDMAConnection{{Local: a, Remote: b, LocalGID: gid, RemoteGID: gid.Next(), TOS: some[uint8](32), ServiceLevel: some[uint8](1)}},
			TCPSockets:      []rdsinfo.TCPSocket{{Local: a, Remote: b, LocalPort: 40000, RemotePort: 16385, HeaderRemaining: 48, LastSentNext: 1, LastExpectedUna: 2, LastSeenUna: 3}},
			Sockets:         []rdsinfo.Socket{{Bound: a, BoundPort: 5000, SendBuffer: 10, ReceiveBuffer: 20, Inode: some[uint64](7), PID: some[int32](99), Congested: some(true)}},
			SendQueue:       []rdsinfo.Message{{Local: a, Remote: b, Sequence: 1, Bytes: 11, LocalPort: 5000, RemotePort: 5001, TOS: some[uint8](0)}},
			Paths:           []rdsinfo.ConnectionPaths{{Local: a, Remote: b, Transport: "tcp", Paths: []rdsinfo.Path{{LastConnect: time.Unix(1e9, 0).UTC(), ConnectAttempts: 1, State: up}}}},
			Errors:          errs,
		}, nil
	}
}

func TestGolden(t *testing.T) {
	for path, opts := range map[string]Options{"testdata/all.txt": {}, "testdata/all.json": {JSON: true}} {
		got := output(host(nil), opts)
		if *update {
			if err := os.WriteFile(path, []byte(got.stdout), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(printed{stdout: string(mustRead(t, path))}, got, cmp.AllowUnexported(got)); diff != "" {
			t.Errorf("%s (-want +got; -update rewrites it):\n%s", path, diff)
		}
	}
}

func TestTablesThatCannotBeRead(t *testing.T) {
	lacks := host(map[rdsinfo.Table]error{rdsinfo.RDMAConnections: rdsinfo.ErrUnsupported})
	fails := host(map[rdsinfo.Table]error{rdsinfo.RDMAConnections: errors.New("boom")})
	named := []rdsinfo.Table{rdsinfo.Counters, rdsinfo.RDMAConnections}
	for name, c := range map[string]struct {
		got                printed
		code               int
		has, lacks, stderr string
	}{
		"unsupported":        {output(lacks, Options{}), 0, "Retransmit Message Queue", "IB Conn", "rds_rdma"},
		"unsupported, named": {output(lacks, Options{Tables: named}), 1, "conn_reset", "Sockets", "rds_rdma"},
		"failed":             {output(fails, Options{}), 1, "Retransmit Message Queue", "IB Conn", "boom"},
		"unsupported, JSON":  {output(lacks, Options{JSON: true}), 0, `"unsupported":["rdma_connections"]`, `"rdma_connections":`, "rds_rdma"},
		"failed, JSON":       {output(fails, Options{JSON: true, Tables: named}), 1, `"errors":{"rdma_connections":"boom"}`, `"sockets"`, "boom"},
	} {
		if c.got.code != c.code || !strings.Contains(c.got.stdout, c.has) || strings.Contains(c.got.stdout, c.lacks) || !strings.Contains(c.got.stderr, c.stderr) {
			t.Errorf("%s: %+v", name, c.got)
		}
	}
}

func TestNotLoaded(t *testing.T) {
	var stdout, stderr strings.Builder
	code := Run(Options{Host: rdsinfo.Host{Sysfs: t.TempDir()}}, &stdout, &stderr)
	if code != 1 || stdout.Len() > 0 || !strings.Contains(stderr.String(), "modprobe") {
		t.Errorf("exit %d, %q, %q", code, &stdout, &stderr)
	}
}

func TestFailedWriteIsAnError(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if code := run(host(nil), Options{}, w, io.Discard); code != 1 {
		t.Errorf("exit %d", code)
	}
}
