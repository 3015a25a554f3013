package payload

import (
	"crypto/rand"
	"encoding/binary"
)

// NewToken returns a number that nobody can guess, and that is not 0.
func NewToken() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // it never fails
	return binary.LittleEndian.Uint64(b[:]) | 1
}
