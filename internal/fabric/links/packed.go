package links

import (
	"math/bits"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
)

// packed is the paths of a pair's legs. They are most of a large fleet's memory, so a hop takes only the bits that the pair's highest id needs.
type packed struct {
	words []uint64
	// Each leg has width hops, of hopBits each. A shorter path ends with noHop.
	legs, width, hopBits uint8
}

// pathRoom holds one unpacked path.
type pathRoom [paths.MostHops]id

// path returns a leg's hops, in room.
func (p *packed) path(leg paths.Leg, room *pathRoom) []id {
	size := uint(p.hopBits)
	at := uint(leg) * uint(p.width) * size
	for i := range p.width {
		word, shift := at/64, at%64
		value := p.words[word] >> shift
		if shift+size > 64 {
			value |= p.words[word+1] << (64 - shift)
		}
		if room[i], at = id(value&(1<<size-1)), at+size; room[i] == noHop {
			return room[:i]
		}
	}
	return room[:p.width]
}

// set reports whether the path is another than before.
func (p *packed) set(leg paths.Leg, hops []id) bool {
	var room pathRoom
	if slices.Equal(hops, p.path(leg, &room)) {
		return false
	}
	larger := packed{legs: p.legs, width: max(p.width, uint8(len(hops))), hopBits: p.hopBits}
	for _, hop := range hops {
		larger.hopBits = max(larger.hopBits, uint8(bits.Len(uint(hop))))
	}
	if larger.width > p.width || larger.hopBits > p.hopBits {
		larger.words = make([]uint64, (int(larger.legs)*int(larger.width)*int(larger.hopBits)+63)/64)
		for other := range paths.Leg(p.legs) {
			larger.write(other, p.path(other, &room))
		}
		*p = larger
	}
	p.write(leg, hops)
	return true
}

// write needs a path that fits.
func (p *packed) write(leg paths.Leg, hops []id) {
	var padded pathRoom
	copy(padded[:], hops)
	size := uint(p.hopBits)
	at, mask := uint(leg)*uint(p.width)*size, uint64(1)<<size-1
	for _, hop := range padded[:p.width] {
		word, shift := at/64, at%64
		p.words[word] = p.words[word]&^(mask<<shift) | uint64(hop)<<shift
		if shift+size > 64 {
			p.words[word+1] = p.words[word+1]&^(mask>>(64-shift)) | uint64(hop)>>(64-shift)
		}
		at += size
	}
}
