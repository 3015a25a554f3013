package umad

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// Query asks the subnet administrator for records, as chapter 15 of the InfiniBand specification describes.
type Query struct {
	attribute uint16
	// mask has a bit for each of a record's first components that key gives.
	mask uint64
	key  []byte
}

// NodeRecords, LinkRecords and LFTRecords ask for all of their kind.
var (
	NodeRecords = Query{attribute: 0x11}
	LFTRecords  = Query{attribute: 0x15}
	LinkRecords = Query{attribute: 0x20}
)

// OfLID narrows a query to one node, or to the links from it.
func (q Query) OfLID(lid uint16) Query { return q.with(binary.BigEndian.AppendUint16(nil, lid)) }

// OfPort narrows the links from one LID further.
func (q Query) OfPort(port uint8) Query { return q.with([]byte{port}) }

// OfBlock narrows the forwarding table of one LID further.
func (q Query) OfBlock(block uint16) Query { return q.with(binary.BigEndian.AppendUint16(nil, block)) }

func (q Query) with(component []byte) Query {
	return Query{q.attribute, q.mask<<1 | 1, slices.Concat(q.key, component)}
}

// Records sends GetTable to the subnet administrator at a LID. Each record may have padding at its end.
//
// whole is false for an answer that fills exactly one datagram. A transport that cannot join the segments of a longer one cuts it off there.
func (p *Port) Records(administrator uint16, q Query) (records [][]byte, whole bool, err error) {
	const strideAt, maskAt, recordsAt = 44, 48, 56
	var request datagram
	binary.BigEndian.PutUint64(request[maskAt:], q.mask)
	copy(request[recordsAt:], q.key)
	reply, err := p.query(administration, methodGetTable, q.attribute, administrator, &request)
	if err != nil {
		return nil, false, err
	}
	if len(reply) < recordsAt {
		return nil, false, fmt.Errorf("query of attribute %#02x: the answer is too short", q.attribute)
	}
	table, stride := reply[recordsAt:], 8*int(binary.BigEndian.Uint16(reply[strideAt:]))
	if stride == 0 {
		return nil, true, nil
	}
	return slices.Collect(slices.Chunk(table[:len(table)-len(table)%stride], stride)), len(reply) != size, nil
}
