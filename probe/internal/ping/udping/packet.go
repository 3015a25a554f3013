// Package udping keeps pings going over UD queue pairs, and answers those of its peers.
//
// A port has one station, woken by events: one QP that receives everything, and several that only
// send, because some adapters choose a packet's path by its QP and ignore its flow label.
package udping

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"time"
)

// smallSize is the length of a small ping. A full one is padded to the path's MTU, and a reply is as long as its ping.
const smallSize = 64

type kind uint8

const (
	kindPing  kind = 1
	kindReply kind = 2
)

// packet is a ping or its reply. On the wire it is big-endian, and part of the peer protocol:
//
//	 0 kind   1 flags   2 flow   3 see below   4 CRC-32C of all the other bytes
//	 8 token          16 sequence number
//	24 epoch          28 nanoseconds held
//	32 earlier sequence number          40 nanoseconds that it was held
//	44 padding
//
// With flagTells it has more, in bytes that the first release neither sets nor reads:
//
//	 3 in a reply: the routers that the ping crossed, plus 1; or 0
//	44 the sender's account of its own port
//	52 in a reply: which of the 64 pings before this one have arrived
//	24 in a ping: the pinger's totals, six counts of 2 bytes
type packet struct {
	kind  kind
	flow  int
	token uint64
	seq   uint64

	// tells says that account, and totals or arrived, are set.
	tells   bool
	account uint64
	totals  totals

	// The rest is set only in replies.
	calm calm
	// damaged says that the ping had arrived changed.
	damaged bool
	// held is how long the responder's software had the ping.
	held time.Duration
	// An adapter stamps a reply only as it leaves, so a later reply tells how long it took by that clock.
	earlier    holdTime
	hasEarlier bool
	arrived    uint64
	routers    routerCount
}

// routerCount is how many routers a packet has crossed, plus 1.
type routerCount uint8

const (
	unknownRouters routerCount = iota
	noRouter
)

// number is 0 also where it is not known.
func (c routerCount) number() int { return max(0, int(c)-1) }

type holdTime struct {
	seq  uint64
	held time.Duration
}

// calm tells whether a host had trouble of its own: a stall, a full queue or a heavy test on the port.
// Two equal values without heavy mean that it had none in between.
type calm struct {
	Epoch uint32 `json:"epoch"`
	Heavy bool   `json:"heavy,omitempty"`
}

func (c calm) since(before calm) bool { return c == before && !c.Heavy }

const (
	flagHeavy = 1 << iota
	flagDamaged
	flagEarlier
	flagTells

	headerSize  = 44
	tellingSize = 60
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(head, tail []byte) uint32 {
	return crc32.Update(crc32.Update(crc32.Checksum(head[:4], castagnoli), castagnoli, head[8:]), castagnoli, tail)
}

// padding differs from byte to byte, so that a link which trips over certain bit patterns shows it.
var padding = func() []byte {
	const largestMTU = 4096
	bytes := make([]byte, largestMTU)
	for i := range bytes {
		bytes[i] = byte(i*167 + i>>8)
	}
	return bytes
}()

// encode writes the header into wire, whose padding is in place. tail is what follows wire in the packet.
func (p packet) encode(wire, tail []byte) {
	var flags byte
	for flag, set := range [...]bool{flagHeavy: p.calm.Heavy, flagDamaged: p.damaged, flagEarlier: p.hasEarlier, flagTells: p.tells} {
		if set {
			flags |= byte(flag)
		}
	}
	nanos := func(d time.Duration) uint32 { return uint32(min(max(d, 0), math.MaxUint32)) }
	wire[0], wire[1], wire[2], wire[3] = byte(p.kind), flags, byte(p.flow), byte(p.routers)
	binary.BigEndian.PutUint64(wire[8:], p.token)
	binary.BigEndian.PutUint64(wire[16:], p.seq)
	binary.BigEndian.PutUint32(wire[24:], p.calm.Epoch)
	binary.BigEndian.PutUint32(wire[28:], nanos(p.held))
	binary.BigEndian.PutUint64(wire[32:], p.earlier.seq)
	binary.BigEndian.PutUint32(wire[40:], nanos(p.earlier.held))
	if p.tells {
		binary.BigEndian.PutUint64(wire[44:], p.account)
		binary.BigEndian.PutUint64(wire[52:], p.arrived)
	}
	if p.tells && p.kind == kindPing {
		for i, count := range p.totals.fields() {
			binary.BigEndian.PutUint16(wire[24+2*i:], *count)
		}
	}
	binary.BigEndian.PutUint32(wire[4:], checksum(wire, tail))
}

// decode reads a packet that may have been damaged. ok is false for one that is too short to be any.
func decode(wire []byte) (p packet, intact, ok bool) {
	if len(wire) < headerSize {
		return p, false, false
	}
	flags := wire[1]
	p = packet{kind: kind(wire[0]), flow: int(wire[2]), token: binary.BigEndian.Uint64(wire[8:]), seq: binary.BigEndian.Uint64(wire[16:])}
	p.tells = flags&flagTells != 0 && len(wire) >= tellingSize
	if p.tells {
		p.account = binary.BigEndian.Uint64(wire[44:])
	}
	switch {
	case p.kind != kindPing:
		p.calm, p.damaged = calm{binary.BigEndian.Uint32(wire[24:]), flags&flagHeavy != 0}, flags&flagDamaged != 0
		p.held = time.Duration(binary.BigEndian.Uint32(wire[28:]))
		p.earlier = holdTime{binary.BigEndian.Uint64(wire[32:]), time.Duration(binary.BigEndian.Uint32(wire[40:]))}
		p.hasEarlier = flags&flagEarlier != 0
		if p.tells {
			p.arrived, p.routers = binary.BigEndian.Uint64(wire[52:]), routerCount(wire[3])
		}
	case p.tells:
		for i, count := range p.totals.fields() {
			*count = binary.BigEndian.Uint16(wire[24+2*i:])
		}
	}
	return p, binary.BigEndian.Uint32(wire[4:]) == checksum(wire, nil), true
}
