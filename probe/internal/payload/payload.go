// Package payload makes what a probe sends: tokens, and for transports written in Go the bytes of a test with verify.
package payload

import (
	"bytes"
	"encoding/binary"
)

// Pattern is an endless stream of bytes, named by its seed. Every byte depends on its place in the
// stream, so one that is stale, shifted or from another session is found as surely as a flipped bit.
type Pattern uint64

const wordSize = 8

// word is the finaliser of SplitMix64.
func (p Pattern) word(index uint64) uint64 {
	x := uint64(p) + (index+1)*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Fill sets buf to the part of the stream that starts at offset.
func (p Pattern) Fill(buf []byte, offset uint64) {
	var edge [wordSize]byte
	index := offset / wordSize
	if skip := offset % wordSize; skip != 0 {
		binary.LittleEndian.PutUint64(edge[:], p.word(index))
		buf = buf[copy(buf, edge[skip:]):]
		index++
	}
	for ; len(buf) >= wordSize; buf, index = buf[wordSize:], index+1 {
		binary.LittleEndian.PutUint64(buf, p.word(index))
	}
	binary.LittleEndian.PutUint64(edge[:], p.word(index))
	copy(buf, edge[:])
}

// Mismatch returns the index of the first byte of buf that differs from the stream at offset, or -1.
func (p Pattern) Mismatch(buf []byte, offset uint64) int {
	var chunk [512]byte
	for at := 0; at < len(buf); at += len(chunk) {
		got := buf[at:min(at+len(chunk), len(buf))]
		want := chunk[:len(got)]
		p.Fill(want, offset+uint64(at))
		if bytes.Equal(got, want) {
			continue
		}
		for i := range got {
			if got[i] != want[i] {
				return at + i
			}
		}
	}
	return -1
}
