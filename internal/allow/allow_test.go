package allow

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// names is a resolver of the test's own. Nothing here is dialled.
type names struct {
	addrs   map[string][]string
	lookups int
}

func (n *names) LookupNetIP(_ context.Context, _, host string) (found []netip.Addr, err error) {
	n.lookups++
	for _, addr := range n.addrs[host] {
		found = append(found, netip.MustParseAddr(addr))
	}
	if found == nil {
		err = errors.New("no such host")
	}
	return found, err
}

func newAllow(resolver *names, localSubnets bool) *Rule {
	a := New(resolver)
	a.interfaces = func() []netip.Prefix {
		return []netip.Prefix{netip.MustParsePrefix("192.0.2.1/24"), netip.MustParsePrefix("169.254.0.1/16"), netip.MustParsePrefix("fe80::1/64")}
	}
	a.Configure([]netip.Prefix{netip.MustParsePrefix("198.51.100.0/25")}, localSubnets)
	a.SetPeers([]spec.Target{{Host: "gpu1.cluster"}, {Host: "odd"}, {Host: "203.0.113.9"}})
	return a
}

func TestWhomItProbes(t *testing.T) {
	resolver := &names{addrs: map[string][]string{"gpu1.cluster": {"203.0.113.1"}, "gpu1": {"203.0.113.1"}, "odd": {"169.254.7.7"},
		"mixed": {"203.0.113.2", "::ffff:198.51.100.7"}}}
	for _, c := range []struct {
		host         string
		localSubnets bool
		want         string
	}{
		{"127.0.0.9", false, "[127.0.0.9] false"},
		{"192.0.2.7", true, "[192.0.2.7] false"},
		{"192.0.2.7", false, "denied"},
		{"198.51.100.127", false, "[198.51.100.127] false"},
		{"198.51.100.128", true, "denied"},
		{"::ffff:198.51.100.128", true, "denied"},
		{"203.0.113.9", false, "[203.0.113.9] true"},
		{"gpu1.cluster", false, "[203.0.113.1] true"},
		{"gpu1", true, "denied"},
		{"mixed", true, "[198.51.100.7] false"},
		{"169.254.7.7", true, "denied"},
		{"fe80::2%eth0", true, "denied"},
		{"odd", true, "denied"},
		{"0.0.0.0", true, "denied"},
		{"nowhere", true, "resolve"},
	} {
		d, err := newAllow(resolver, c.localSubnets).Resolve(t.Context(), spec.Target{Host: c.host})
		got := fmt.Sprint(d.Addrs, d.Listed)
		if failure, ok := errors.AsType[*spec.Failure](err); ok {
			got = string(failure.Reason)
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", c.host, got, c.want)
		}
	}
}

func TestAListedCallerIsResolvedWhenItCallsAndFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		resolver := &names{addrs: map[string][]string{"gpu1.cluster": {"203.0.113.1"}, "stranger": {"203.0.113.5"}}}
		a := newAllow(resolver, true)
		check := func(addr, name string, want bool, lookups int) {
			t.Helper()
			if got := a.Caller(t.Context(), netip.MustParseAddr(addr), []string{name}); got != want || resolver.lookups != lookups {
				t.Errorf("%s as %s: %v after %d look-ups, want %v after %d", addr, name, got, resolver.lookups, want, lookups)
			}
		}
		check("192.0.2.2", "anyone", true, 0)
		check("203.0.113.5", "stranger", false, 0)
		check("::ffff:203.0.113.1", "GPU1", true, 1)
		check("203.0.113.5", "gpu1", false, 1)
		resolver.addrs["gpu1.cluster"] = []string{"203.0.113.5"}
		time.Sleep(2 * time.Second)
		check("203.0.113.1", "gpu1", true, 1)
		check("203.0.113.5", "gpu1", true, 2)
		check("203.0.113.1", "gpu1", false, 2)
		resolver.addrs = nil
		time.Sleep(time.Hour)
		check("203.0.113.5", "gpu1", true, 3)
		a.SetPeers(nil)
		check("203.0.113.5", "gpu1", false, 3)
	})
}
