package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// RoutedConfig is what a daemon's configuration needs to probe across the routers.
const RoutedConfig = "rails: {routed: {subnets: [198.18.0.0/16]}}\nallow: [198.18.0.0/16, \"2001:db8::/32\"]\n"

// Routers is two leaves and two spines of real Linux routers, with two cables from each leaf to each spine.
// They are network namespaces of guest c, and join rail 1 of guest a, on leaf1, to rail 1 of guest b, on leaf2.
// Rail 0 stays as it is, and carries the control traffic.
type Routers struct{ guest *Guest }

// RouterLink is one direction of a cable between two routers.
type RouterLink struct {
	From, FromPort, To, ToPort string
	// Ingress is the address of ToPort, which traces show.
	Ingress netip.Addr
}

func (l RouterLink) String() string {
	return fmt.Sprintf("%s %s → %s %s", l.From, l.FromPort, l.To, l.ToPort)
}

// cable is 198.19.N.0/30 and 2001:db8:19:N::/64, with 1 on the leaf and 2 on the spine.
type cable struct {
	leaf, spine, twin int
}

func cables() (all []cable) {
	for n := range 8 {
		all = append(all, cable{1 + n/4, 1 + n/2%2, 1 + n%2})
	}
	return all
}

func (c cable) number() int { return 100*c.leaf + 10*c.spine + c.twin }

func (c cable) links() (up, down RouterLink) {
	leaf, spine := fmt.Sprint("leaf", c.leaf), fmt.Sprint("spine", c.spine)
	leafPort, spinePort := fmt.Sprint("swp", 10*c.spine+c.twin), fmt.Sprint("swp", 2*c.leaf+c.twin-2)
	at := func(end byte) netip.Addr { return netip.AddrFrom4([4]byte{198, 19, byte(c.number()), end}) }
	return RouterLink{leaf, leafPort, spine, spinePort, at(2)}, RouterLink{spine, spinePort, leaf, leafPort, at(1)}
}

// RouterLinks returns all sixteen.
func RouterLinks() (all []RouterLink) {
	for _, c := range cables() {
		up, down := c.links()
		all = append(all, up, down)
	}
	return all
}

// RouterNames returns a file for the flag --routers.file.
func RouterNames() string {
	names := "address,switch,switch_port\n"
	for _, l := range RouterLinks() {
		names += fmt.Sprintf("%s,%s,%s\n", l.Ingress, l.To, l.ToPort)
	}
	return names
}

// RouterScript returns the commands that make the routers, with no hosts. It needs only iproute2 and the right to make namespaces.
func RouterScript() string {
	var b strings.Builder
	batches, hops := map[string]string{}, map[string][2]string{}
	routers := []string{"leaf1", "leaf2", "spine1", "spine2"}
	for i, router := range routers {
		// Each needs a seed of its own, or half of the paths go unused.
		fmt.Fprintf(&b, `ip netns add %s; ip netns exec %[1]s sysctl -qew net.ipv4.{ip_forward,fib_multipath_hash_policy,icmp_errors_use_inbound_ifaddr}=1 \
			net.ipv6.{conf.all.forwarding,fib_multipath_hash_policy}=1 net.ipv4.{icmp_ratemask,conf.{all,default}.rp_filter}=0 \
			net.ipv6.{icmp.ratelimit,conf.default.accept_dad}=0 net.ipv4.fib_multipath_hash_seed=%d`+"\n", router, 7919*(i+1))
	}
	for _, c := range cables() {
		up, down := c.links()
		batches[up.From] += fmt.Sprintf("link add %s type veth peer name %s netns %s\n", up.FromPort, up.ToPort, up.To)
		for end, l := range []RouterLink{down, up} {
			batches[l.To] += fmt.Sprintf("addr add %s/30 dev %s\naddr add 2001:db8:19:%d::%d/64 dev %[2]s\nlink set %[2]s up\n", l.Ingress, l.ToPort, c.number(), end+1)
			// A leaf sends up what is for the other leaf, and a spine sends down what is for this one.
			route := fmt.Sprint(l.From, " ", []int{c.leaf, 3 - c.leaf}[end])
			hops[route] = [2]string{hops[route][0] + " nexthop via " + l.Ingress.String(), hops[route][1] + fmt.Sprintf(" nexthop via 2001:db8:19:%d::%d", c.number(), end+1)}
		}
	}
	for _, router := range routers {
		for leaf := 1; leaf <= 2; leaf++ {
			if via, routed := hops[fmt.Sprint(router, " ", leaf)]; routed {
				batches[router] += fmt.Sprintf("route add 198.18.%d.0/24%s\nroute add 2001:db8:18:%[1]d::/64%[3]s\n", leaf, via[0], via[1])
			}
		}
		fmt.Fprintf(&b, "ip -n %s -batch - <<END\nlink set lo up\n%sEND\n", router, batches[router])
	}
	return b.String()
}

// LeafScript returns the commands that give a leaf the address 1 of its hosts' subnets, on its interface swp1.
func LeafScript(leaf int) string {
	return fmt.Sprintf("ip -n leaf%d -batch - <<END\naddr add 198.18.%[1]d.1/24 dev swp1\naddr add 2001:db8:18:%[1]d::1/64 dev swp1\nlink set swp1 up\nEND\n", leaf)
}

// HostScript returns the commands that put a host's interface on a leaf, as 198.18.LEAF.2 and 2001:db8:18:LEAF::2.
func HostScript(netdev string, leaf int) string {
	return fmt.Sprintf(`ip -batch - <<END
link set %s up
addr add 198.18.%d.2/24 dev %[1]s
addr add 2001:db8:18:%[2]d::2/64 dev %[1]s nodad
route add 198.18.0.0/15 via 198.18.%[2]d.1
route add 2001:db8::/32 via 2001:db8:18:%[2]d::1
END
`, netdev, leaf)
}

// Route puts the routers in. The lab needs three hosts and two rails. Guest c loses its rail 1.
func (l *Lab) Route(ctx context.Context) (*Routers, error) {
	if l.opts.Hosts < 3 || l.opts.Rails < 2 {
		return nil, errors.New("routers need a lab of three hosts and two rails")
	}
	scripts := map[string]string{"a": HostScript("eth1", 1), "b": HostScript("eth1", 2), "c": "rdma link delete rxe1\n" + RouterScript()}
	for leaf := 1; leaf <= 2; leaf++ {
		scripts["c"] += fmt.Sprintf("ip link add link eth1 name swp1 netns leaf%d type macvlan mode private\n", leaf) + LeafScript(leaf)
	}
	err := l.Each(ctx, func(ctx context.Context, g *Guest) error {
		_, err := g.Run(ctx, "ip -4 addr flush dev eth1\n"+scripts[g.Name()])
		return err
	})
	return &Routers{l.Guest("c")}, err
}

// Drop loses a share of the IP packets that cross a link, of those over a size.
func (r *Routers) Drop(ctx context.Context, link RouterLink, percent float64, over int) (Undo, error) {
	nft, table := "ip netns exec "+link.To+" nft ", fmt.Sprint("inet lab", r.guest.tables.Add(1))
	rule := fmt.Sprintf("iifname %s meta length gt %d %s drop", link.ToPort, over, atRandom(percent))
	undo, err := r.guest.change(ctx, nft+Quote(fmt.Sprintf("table %s { chain in { type filter hook prerouting priority 0; %s; }; }", table, rule)), nft+"delete table "+table)
	if err != nil {
		return nil, err
	}
	return once(undo), nil
}

// Rehash has a router spread its flows anew, as a change of its routes does.
func (r *Routers) Rehash(ctx context.Context, router string, seed int) error {
	_, err := r.guest.Run(ctx, fmt.Sprintf("ip netns exec %s sysctl -qw net.ipv4.fib_multipath_hash_seed=%d", router, seed))
	return err
}
