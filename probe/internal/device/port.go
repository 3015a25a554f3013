//go:build cgo

package device

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// tablesFresh is how long GIDs, partitions and addresses stand without an event. IP over InfiniBand sends none.
const tablesFresh = time.Minute

// portInfo is a port as its adapter's goroutine knows it.
type portInfo struct {
	spec.Port
	pkeys      []uint16 // by index
	maxMessage spec.Size
	tablesAt   time.Time
	attr       ibverbs.PortAttr // as last queried
	queriedAt  time.Time        // zero after an event
	// netdev is an Ethernet port's interface, and stamp the state of its link at the last query.
	netdev, stamp string
	managesSwitch bool
	// foreign says that it has GIDs, and that all of them are another network namespace's.
	foreign bool
}

var (
	states = map[ibverbs.PortState]spec.PortState{
		ibverbs.PortInit: spec.StateInit, ibverbs.PortArmed: spec.StateArmed,
		ibverbs.PortActive: spec.StateActive, ibverbs.PortActiveDefer: spec.StateActive,
	}
	gidTypes = map[ibverbs.GIDType]spec.GIDType{
		ibverbs.GIDTypeIB: spec.GIDInfiniBand, ibverbs.GIDTypeRoCEv1: spec.GIDRoCEv1, ibverbs.GIDTypeRoCEv2: spec.GIDRoCEv2,
	}
)

// due reports whether the port is worth a query. Each is a firmware command, and on Ethernet many drivers
// also take the kernel's rtnl lock for it. A change of MTU or speed comes with no event.
func (p *portInfo) due(stamp string, virtual, asked bool) bool {
	switch {
	case p.queriedAt.IsZero():
		return true
	case p.LeftOut == spec.NoRDMA:
		return false // only a new device has another table
	case asked, stamp != p.stamp, time.Since(p.queriedAt) > tablesFresh:
		return true
	}
	return p.LeftOut == "" && !virtual && (stamp == "" || !p.Active())
}

// query reads a port again. It replaces the slices that it changes, which others may be reading.
func (p *portInfo) query(ctx *ibverbs.Context, number int) error {
	attr, err := ctx.QueryPort(number)
	if err != nil {
		return err
	}
	state, known := states[attr.State]
	if !known {
		state = spec.StateDown
	}
	changed := state != p.State || attr.LID != p.LID
	p.PortID, p.LinkLayer, p.State = spec.PortID{Device: ctx.Name, Number: number}, linkLayer(ctx.Transport, attr), state
	p.WasActive = p.WasActive || p.Active()
	p.MTU, p.LID, p.SMLID, p.GRHRequired, p.maxMessage = spec.Size(attr.MTU), attr.LID, attr.SMLID, attr.GRHRequired, spec.Size(attr.MaxMessage)
	p.MaxReads, p.MaxQueue = min(ctx.Limits.ReadsServed, ctx.Limits.ReadsIssued), ctx.Limits.QueueDepth
	if attr.GIDSlots > 0 && (changed || time.Since(p.tablesAt) > tablesFresh) {
		p.readTables(ctx, attr)
	}
	p.attr, p.queriedAt = attr, time.Now()
	return nil
}

// complete adds what the host's inventory knows better than verbs. On Ethernet, verbs gives only the
// nearest InfiniBand rate. On InfiniBand, sysfs knows speeds that are newer than the library's structs.
func (p *portInfo) complete(d host.Device, limits ibverbs.Limits) {
	p.Model, p.LeftOut = cmp.Or(d.Model, fmt.Sprintf("%04x:%04x", limits.Vendor, limits.Part)), p.leftOut()
	// irdma and ionic take no notice of a UD handle's flow label, or of the QP.
	p.OneFlow = p.LinkLayer == spec.RoCE && (limits.Vendor == ibverbs.VendorIntel || limits.Vendor == ibverbs.VendorPensando)
	layer, described := sysfs.InfiniBand, d.Port(p.Number)
	if p.attr.Ethernet {
		layer, p.netdev = sysfs.Ethernet, described.Netdev.Name
	}
	p.Rate, p.BondLinks = 0, 0
	if p.Active() {
		p.Rate, p.BondLinks = cmp.Or(described.Rate, layer.TrueRate(p.attr.Gbits*1e9/8)), described.Netdev.BondLinks
	}
}

// leftOut returns what the port itself shows. Whether it was never cabled, or is private, also takes its peers to tell.
func (p *portInfo) leftOut() spec.LeftOut {
	switch {
	case p.attr.GIDSlots == 0:
		return spec.NoRDMA
	case p.managesSwitch:
		return spec.Management
	case p.foreign:
		return spec.OtherNamespace
	case p.attr.Disabled && p.LinkLayer == spec.InfiniBand && !p.WasActive:
		return spec.Disabled
	}
	return ""
}

func (p *portInfo) readTables(ctx *ibverbs.Context, attr ibverbs.PortAttr) {
	p.tablesAt = time.Now()
	all, here := ctx.GIDs(p.Number, attr), readNamespace()
	gids := slices.DeleteFunc(slices.Clone(all), func(g ibverbs.GID) bool { return p.LinkLayer == spec.RoCE && here.lacks(g) })
	p.foreign = len(gids) == 0 && slices.ContainsFunc(all, func(g ibverbs.GID) bool { return g.Index == 0 })
	p.GIDs = make([]spec.GID, len(gids))
	for i, g := range gids {
		p.GIDs[i] = spec.GID{Index: g.Index, Type: gidTypes[g.Type], Addr: netip.AddrFrom16(g.Raw).Unmap()}
	}
	p.pkeys = ctx.PKeys(p.Number, attr)
	p.PKeys = slices.DeleteFunc(slices.Clone(p.pkeys), func(key uint16) bool { return key == 0 })
	// A RoCE port loses its GIDs when its interface goes down, and stays on its rail all the same.
	if addresses := here.addressesOf(p.Port, gids); len(addresses) > 0 || (p.Active() && len(gids) > 0 && p.LinkLayer != spec.RoCE) {
		p.Addresses = addresses
	}
}

func linkLayer(transport ibverbs.Transport, attr ibverbs.PortAttr) spec.LinkLayer {
	switch {
	case transport == ibverbs.TransportIWARP:
		return spec.IWARP
	case transport == ibverbs.TransportIB && attr.Ethernet:
		return spec.RoCE
	case transport == ibverbs.TransportIB && attr.InfiniBand:
		return spec.InfiniBand
	}
	return spec.OtherLink
}
