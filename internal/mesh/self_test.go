package mesh

import (
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestHostFindsItself(t *testing.T) {
	for _, c := range []struct{ name, listen, list, want string }{
		{"GPU1", "", "gpu1,gpu10", "gpu1"},
		{"gpu1.east", "", "gpu1,gpu10", "gpu1"},
		{"gpu1", "", "gpu1.east.,gpu10.east", "gpu1.east."},
		{"gpu1.east", "", "gpu1.west,gpu1.east", "gpu1.east"},
		{"gpu1.east", "", "gpu1.west", ""},
		{"gpu1", "", "gpu1.west,gpu1.east", ""},
		{"192", "", "192.0.2.2", ""},
		{"gpu1", "", "192.0.2.1,192.0.2.2,gpu1,192.0.2.1:9000", "gpu1 192.0.2.1"},
		{"gpu1", "", "gpu1:9000,gpu2:9000", "gpu1:9000"},
		{"gpu1", "[::]:9001", "gpu1:[9000-9002]", "gpu1:9001"},
		{"x", "0.0.0.0:9001", "127.0.0.1:[9000-9002],localhost:[9000-9001]", "127.0.0.1:9001 localhost:9001"},
		{"x", "127.0.0.2:9000", "127.0.0.[1-3]:9000,192.0.2.1:9000", "127.0.0.2:9000"},
	} {
		o := Options{Name: c.name, Addresses: func() []netip.Addr { return []netip.Addr{netip.MustParseAddr("192.0.2.1")} }}
		if c.listen != "" {
			o.Listen = []netip.AddrPort{netip.MustParseAddrPort(c.listen)}
		}
		l := Discover(t.Context(), parse(t, "peers: {static: '"+c.list+"'}"), o)
		var got []string
		for _, p := range l.Self {
			got = append(got, p.Target.String())
		}
		if strings.Join(got, " ") != c.want || l.Listed() != (c.want != "") || len(l.Others())+len(got) != len(l.Peers) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestHostLearnsItsAlias(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := start(t, Options{}, rails(1), "peers: {static: [a-ib, a-twin]}")
		b.expect(1, "fabric_mesh_host_listed 0")
		pass(time.Minute)
		b.expect(1, "fabric_mesh_host_listed 1")
		if pairs := b.Snapshot().Pairs; len(pairs) != 2 || pairs[0].Target.Host != "a-twin" || b.logged("set --host.name") != 1 {
			t.Errorf("%+v", pairs)
		}
	})
}
