//go:build cgo

package device

import (
	"context"
	"math/bits"
	"slices"
	"sync"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Lease keeps a device open.
type Lease struct {
	Context *ibverbs.Context
	Node    int // the adapter's NUMA node
	// Life ends when the device has gone. Its holder must then release the Lease soon.
	Life context.Context
	// Release gives it back, after all that was made on the device is closed. Releasing twice is safe.
	Release func()
}

// Lease takes a port's device.
func (m *Manager) Lease(id spec.PortID) (*Lease, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.adapters[id.Device]
	if !a.open() {
		return nil, gone(id)
	}
	a.users.Add(1)
	return &Lease{Context: a.context, Node: a.node, Life: a.life, Release: sync.OnceFunc(a.users.Done)}, nil
}

// Binding is a Link with this host's own indices, which move when addresses change.
type Binding struct {
	Link
	Port       spec.Port
	GIDIndex   int
	PKeyIndex  int
	MaxMessage spec.Size
	Limits     ibverbs.Limits
	// Guessed is as in the [Path] that [Manager.Reach] has chosen.
	Guessed bool
}

const firstMulticastLID = 0xc000

// Bind holds a link against this host's port as it is now. The link may have come from a peer.
func (m *Manager) Bind(ctx context.Context, link Link) (Binding, error) {
	if _, err := m.Ports(ctx); err != nil {
		return Binding{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	a, id := m.adapters[link.From.Device], link.From.PortID
	if !a.open() || id.Number < 1 || id.Number > len(a.ports) || glob.Port(m.exclude, id.Device, id.Number) {
		return Binding{}, gone(id)
	}
	port := a.ports[id.Number-1]
	if failure := Usable(port.Port, spec.SideLocal); failure != nil {
		return Binding{}, failure
	}
	infiniBand := port.LinkLayer == spec.InfiniBand
	if to := link.To; link.MTU < 256 || bits.OnesCount64(uint64(link.MTU)) != 1 || link.PKey == 0 || link.PKey&fullMember != 0 ||
		!to.GID.Addr.IsValid() || (to.GID.Addr.IsMulticast() && port.LinkLayer != spec.IWARP) || to.LID >= firstMulticastLID ||
		(infiniBand && to.LID == 0) || (!link.Global && (!infiniBand || port.GRHRequired)) {
		return Binding{}, spec.Fail(spec.Version, spec.SidePeer, "The path in a peer message is not valid. Run the same release at both ends.")
	}
	b := Binding{Link: link, Port: port.Port, GIDIndex: gidIndex(port.GIDs, link.From.GID), PKeyIndex: pkeyIndex(port.pkeys, link.PKey),
		MaxMessage: port.maxMessage, Limits: a.context.Limits}
	if !infiniBand {
		b.PKeyIndex = max(b.PKeyIndex, 0)
	}
	if b.GIDIndex < 0 || b.PKeyIndex < 0 || link.MTU > port.MTU || link.From.LID != port.LID {
		return Binding{}, spec.Fail(spec.Busy, spec.SideLocal, "The address, partition or MTU of port %s has just changed. The next probe uses the new one.", id)
	}
	return b, nil
}

// gidIndex keeps to the wanted index while that holds the GID: one address can be on two VLANs.
func gidIndex(table []spec.GID, wanted spec.GID) int {
	if slices.Contains(table, wanted) {
		return wanted.Index
	}
	if i := slices.IndexFunc(table, func(g spec.GID) bool { return g.Addr == wanted.Addr && g.Type == wanted.Type }); i >= 0 {
		return table[i].Index
	}
	return -1
}

// Address returns the other end, marked as s asks.
func (b Binding) Address(s spec.Spec) ibverbs.Address {
	return ibverbs.Address{
		Port: b.From.Number, LID: b.To.LID, ServiceLevel: s.ServiceLevel.Value, StaticRate: ibverbs.StaticRateOf(s.StaticRate.Value.BytesPerSecond * 8 / 1e9),
		Global: b.Global, GID: b.To.GID.Addr.As16(), SourceIndex: b.GIDIndex, TrafficClass: s.DSCP.Value << 2, FlowLabel: uint32(s.FlowLabel.Value),
	}
}

// DatagramAddress is [Binding.Address] for a UD handle. An adapter marks a connection's packets as ECN-capable by
// itself, but copies a handle's class as it is, and a congested switch drops the packets that it cannot mark.
func (b Binding) DatagramAddress(s spec.Spec) (ibverbs.Address, error) {
	const ecnCapable = 2
	address := b.Address(s)
	if b.From.GID.Type == spec.GIDRoCEv2 {
		address.TrafficClass |= ecnCapable
	}
	// A handle cannot be queried. Only Mellanox's providers read its rate, and they round any but these up, or drop it.
	exact := []float64{2.5, 5, 10, 20, 30, 40, 60, 80, 120}
	switch {
	case address.StaticRate == 0:
	case b.Limits.Vendor != ibverbs.VendorMellanox:
		return address, spec.Fail(spec.Unsupported, spec.SideLocal, "%s ignores static_rate over ud.", b.From.Device).WithFix("Leave it out.")
	case !slices.Contains(exact, address.StaticRate.Gbits()):
		return address, spec.Fail(spec.Unsupported, spec.SideLocal, "Over ud, %s would round a static_rate of %s up, or ignore it.", b.From.Device,
			s.StaticRate.Value).
			WithFix("Choose one of %v Gbit/s, or use rc.", exact)
	}
	return address, nil
}

// Sender is how a UD receive shows that it came from a link's other end.
type Sender struct {
	// With a global header, Raw lies at Offset in it. Without one, Raw is empty and LID tells.
	Offset int
	Raw    []byte
	LID    uint16
}

// Sender describes the other end. EFA writes no header, and its receives are told by the token alone.
func (b Binding) Sender() Sender {
	if !b.Global {
		return Sender{LID: b.To.LID}
	}
	if b.Port.LinkLayer == spec.OtherLink {
		return Sender{}
	}
	offset, raw := ibverbs.SourceIn(b.To.GID.Addr, b.From.GID.Type == spec.GIDRoCEv2)
	return Sender{Offset: offset, Raw: raw}
}

// Sent reports whether a receive, whose buffer starts with header, came from s.
func (s Sender) Sent(c ibverbs.Completion, header []byte) bool {
	if len(s.Raw) == 0 {
		return s.LID == 0 || c.SourceLID == s.LID
	}
	return c.HasGRH && slices.Equal(header[s.Offset:s.Offset+len(s.Raw)], s.Raw)
}

// Ready fails when this host has no active port that s could use. The route names the port that would be tried first.
func (m *Manager) Ready(ctx context.Context, s spec.Spec) (spec.Route, error) {
	ports, err := m.Ports(ctx)
	if err == nil {
		ports, err = Candidates(s, ports)
	}
	if len(ports) == 0 {
		m.mu.Lock()
		defer m.mu.Unlock()
		if failure := m.adapters[s.Device.Value].trouble(); failure != nil {
			err = failure
		}
		return spec.Route{}, err
	}
	return Path{Local: ports[0]}.Route(), err
}
