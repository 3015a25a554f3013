package umad

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Record is a kind that the subnet administrator keeps.
type Record uint16

// The kinds, from chapter 15 of the InfiniBand specification.
const (
	NodeRecord Record = 0x11
	LFTRecord  Record = 0x15
	LinkRecord Record = 0x20
)

// Records asks the subnet administrator at one LID for a table: all records of a kind, or with of those of one LID.
// Each may have padding at its end.
func (p *Port) Records(administrator uint16, kind Record, of uint16) ([][]byte, error) {
	const (
		strideAt, maskAt, recordsAt = 44, 48, 56
		// The LID is the first component of all three kinds.
		byLID = 1
	)
	var request datagram
	if of != 0 {
		binary.BigEndian.PutUint64(request[maskAt:], byLID)
		binary.BigEndian.PutUint16(request[recordsAt:], of)
	}
	reply, err := p.query(administration, methodGetTable, uint16(kind), administrator, &request)
	if err != nil {
		return nil, err
	}
	if len(reply) < recordsAt {
		return nil, fmt.Errorf("query of attribute %#02x: the answer is cut short", uint16(kind))
	}
	stride := 8 * int(binary.BigEndian.Uint16(reply[strideAt:]))
	if stride == 0 {
		return nil, nil
	}
	records := reply[recordsAt:]
	return slices.Collect(slices.Chunk(records[:len(records)-len(records)%stride], stride)), nil
}
