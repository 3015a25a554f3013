package standin

import (
	"cmp"
	"encoding/binary"
	"maps"
	"math/bits"
	"net/netip"
	"slices"
)

// Link is a port of an adapter, with its cable.
type Link struct {
	adapter *Adapter
	number  int
	shared  *sharedPort

	// Guarded by fabric.mu.
	port    Port
	changes int
}

// Values of enum ibv_event_type.
const (
	eventPortActive = 9
	eventPortError  = 10
	eventLIDChange  = 11
	eventPKeyChange = 12
	eventGIDChange  = 18
)

// training is one way for a link to reach a rate, with ibv_port_attr's codes.
type training struct {
	lanes        int
	width, speed uint32
	name         string
}

func train(rate Rate) (training, bool) {
	speeds := []struct {
		lane Rate
		code uint32
		name string
	}{
		{100 * Gbit, 128, "NDR"}, {50 * Gbit, 64, "HDR"}, {25 * Gbit, 32, "EDR"}, {14 * Gbit, 16, "FDR"},
		{10 * Gbit, 4, "QDR"}, {5 * Gbit, 2, "DDR"}, {2500 * Mbit, 1, "SDR"},
	}
	for _, t := range []training{{lanes: 4, width: 2}, {lanes: 1, width: 1}, {lanes: 2, width: 16}, {lanes: 8, width: 4}, {lanes: 12, width: 8}} {
		for _, speed := range speeds {
			if speed.lane*Rate(t.lanes) == rate {
				t.speed, t.name = speed.code, speed.name
				return t, true
			}
		}
	}
	return training{}, false
}

func (l *Link) withDefaults(p Port, lid uint16) Port {
	options := l.adapter.host.fabric.options
	p.State, p.MTU, p.Pace = cmp.Or(p.State, Active), cmp.Or(p.MTU, 4096), cmp.Or(p.Pace, options.Rate)
	if _, ok := train(options.Rate); ok {
		p.Rate = cmp.Or(p.Rate, options.Rate)
	}
	p.Rate = cmp.Or(p.Rate, 400*Gbit)
	if p.LinkLayer == InfiniBand && p.State == Active && !p.NoLID {
		p.LID = cmp.Or(p.LID, lid)
	}
	if p.NoGIDTable {
		p.GIDs = map[int]GID{}
	}
	if p.PKeys == nil {
		p.PKeys = []uint16{0xffff}
	}
	if p.GIDs == nil {
		p.GIDs = l.defaultGIDs(p)
	}
	return p.clone()
}

func (p Port) smLID() uint16 {
	const switchLID = 0xbfff
	if p.LID == 0 {
		return 0
	}
	return cmp.Or(p.SMLID, switchLID)
}

func (p Port) clone() Port {
	p.GIDs, p.PKeys = maps.Clone(p.GIDs), slices.Clone(p.PKeys)
	return p
}

func (l *Link) defaultGIDs(p Port) map[int]GID {
	withGUID := func(prefix netip.Addr) netip.Prefix {
		raw := prefix.As16()
		binary.BigEndian.PutUint64(raw[8:], l.adapter.shared.guid+uint64(l.number&0xff))
		return netip.PrefixFrom(netip.AddrFrom16(raw), 64)
	}
	linkLocal := withGUID(netip.MustParseAddr("fe80::"))
	if len(p.GIDTypes) == 0 {
		return map[int]GID{0: {Address: withGUID(cmp.Or(p.Address, linkLocal).Addr())}}
	}
	host := l.adapter.host
	address := cmp.Or(p.Address, netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(host.ports), byte(host.index + 1)}), 24))
	gids := map[int]GID{}
	for _, prefix := range []netip.Prefix{linkLocal, address} {
		for _, gidType := range p.GIDTypes {
			gids[len(gids)] = GID{Address: prefix, Type: gidType}
		}
	}
	return gids
}

// store copies the port's settings to the shared memory. The caller holds fabric.mu.
func (l *Link) store() {
	p, s, f := l.port, l.shared, l.adapter.host.fabric
	trained, ok := train(p.Rate)
	require(ok, "no link trains at %d bit/s: set Pace for that", p.Rate)
	require(p.MTU >= 256 && p.MTU <= 4096 && bits.OnesCount(uint(p.MTU)) == 1, "%d is not an MTU", p.MTU)
	require(len(p.PKeys) <= maxPKeys && p.GIDSlots <= maxGIDs, "the pkey or GID table is too long")
	var gids [maxGIDs]sharedGID
	slots := cmp.Or(p.GIDSlots, 16)
	for index, gid := range p.GIDs {
		if index >= slots && p.GIDSlots == 0 {
			slots = maxGIDs
		}
		require(index >= 0 && index < slots && gid.Address.IsValid(), "GID %d is invalid or beyond the table", index)
		address := gid.Address.Addr()
		gids[index] = sharedGID{address.As16(), 1, uint32(gid.Type), uint32(gid.Address.Bits() + 128 - address.BitLen()), uint32(gid.IfIndex)}
	}
	if p.NoGIDTable {
		slots = 0
	}
	network := p.Network
	if network == Private {
		network += " to " + l.adapter.host.dir()
	}
	var pkeys [maxPKeys]uint16
	copy(pkeys[:], p.PKeys)
	var byteCost uint64
	if p.Pace != 0 {
		byteCost = (8e12<<16 + uint64(p.Pace) - 1) / uint64(p.Pace)
	}
	f.change(func() {
		s.state, s.linkLayer, s.lid, s.network = uint32(p.State), uint32(p.LinkLayer), uint32(p.LID), f.network(network)
		s.grhRequired = flag(p.GRHRequired || (p.LinkLayer == Ethernet && !l.adapter.device.IWARP))
		s.mtu, s.width, s.speed = uint32(bits.Len(uint(p.MTU))-8), trained.width, trained.speed
		s.smLID, s.disabled = uint32(p.smLID()), flag(p.Disabled)
		s.gidLen, s.pkeyLen = uint32(slots), uint32(len(p.PKeys))
		s.byteCost, s.pkeys, s.gids = byteCost, pkeys, gids
	})
}

// Settings is the port's description, with the defaults filled in.
func (l *Link) Settings() Port {
	f := l.adapter.host.fabric
	f.mu.Lock()
	defer f.mu.Unlock()
	return l.port.clone()
}

// Update changes the port while processes run, and raises the events that the change calls for:
// PORT_ACTIVE, PORT_ERR, LID_CHANGE, PKEY_CHANGE and GID_CHANGE. A new address goes into GIDs.
func (l *Link) Update(edit func(*Port)) {
	f, device := l.adapter.host.fabric, l.adapter.shared
	f.mu.Lock()
	defer f.mu.Unlock()
	before := l.port.clone()
	edit(&l.port)
	l.writeSysfs() // first, as in the kernel nothing that verbs shows is newer than sysfs
	l.store()
	raise := func(event uint32, happened bool) {
		if happened {
			device.events[device.eventCount.Load()%maxEvents] = sharedEvent{event, uint32(l.number)}
			device.eventCount.Add(1)
		}
	}
	raise(eventPortError, before.State == Active && l.port.State != Active)
	raise(eventLIDChange, before.LID != l.port.LID)
	raise(eventPKeyChange, !slices.Equal(before.PKeys, l.port.PKeys))
	raise(eventGIDChange, !maps.Equal(before.GIDs, l.port.GIDs))
	raise(eventPortActive, before.State != Active && l.port.State == Active)
	f.wake()
}

// Down takes the port down.
func (l *Link) Down() { l.Update(func(p *Port) { p.State = Down }) }

// Up makes the port active.
func (l *Link) Up() { l.Update(func(p *Port) { p.State = Active }) }
