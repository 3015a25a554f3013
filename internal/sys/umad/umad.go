// Package umad asks InfiniBand nodes for their attributes, through libibumad, which it opens at run time.
//
// A management datagram can also reconfigure a fabric. This package builds them itself, and can send only Get and GetTable.
package umad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrNoLibrary says that libibumad could not be loaded.
	ErrNoLibrary = errors.New("libibumad cannot be loaded")
	// ErrNoAnswer is also how a node refuses a query.
	ErrNoAnswer = errors.New("no answer")
)

// From chapters 13, 14 and 16 of the InfiniBand specification.
const (
	size           = 256
	dataAt         = 64
	methodGet      = 0x01
	methodGetTable = 0x12
	replyBit       = 0x80

	directedRoute  class = 0x81
	administration class = 0x03
	performance    class = 0x04

	permissiveLID = 0xffff
	portCounters  = 0x12
)

type class uint8

func (c class) version() uint8 {
	if c == administration {
		return 2
	}
	return 1
}

// timeout is how long one query is waited for. It is sent once more if that passes.
func (c class) timeout() time.Duration {
	if c == administration {
		return 5 * time.Second
	}
	return 500 * time.Millisecond
}

// Attribute is something that a node's subnet management agent tells.
type Attribute uint16

// The attributes.
const (
	NodeDescription Attribute = 0x10
	NodeInfo        Attribute = 0x11
	PortInfo        Attribute = 0x15
)

// Data is an attribute's value.
type Data [64]byte

type datagram [size]byte

// Port is an open port of this host. It is for one goroutine.
type Port struct {
	handle
	number      int
	transaction uint32
}

// Open needs the right to open /dev/infiniband/umad*.
func Open(device string, number int) (*Port, error) {
	h, err := open(device, number)
	if err != nil {
		return nil, err
	}
	return &Port{handle: h, number: number}, nil
}

// Neighbour asks the node at the other end of the port's cable, by a directed route of one hop.
// For PortInfo, a switch tells of its port 0, which has its LID.
func (p *Port) Neighbour(attribute Attribute) (Data, error) {
	const hopCount, sourceLID, destinationLID, firstHop = 7, 32, 34, 129
	var request datagram
	request[hopCount], request[firstHop] = 1, byte(p.number)
	binary.BigEndian.PutUint16(request[sourceLID:], permissiveLID)
	binary.BigEndian.PutUint16(request[destinationLID:], permissiveLID)
	return p.get(directedRoute, uint16(attribute), permissiveLID, &request)
}

// Counters asks a node for the PortCounters of one of its ports.
func (p *Port) Counters(lid uint16, port uint8) (Data, error) {
	var request datagram
	request[dataAt+1] = port
	return p.get(performance, portCounters, lid, &request)
}

func (p *Port) get(c class, attribute, lid uint16, request *datagram) (Data, error) {
	var data Data
	reply, err := p.query(c, methodGet, attribute, lid, request)
	if err == nil {
		copy(data[:], reply[min(dataAt, len(reply)):])
	}
	return data, err
}

// query returns the whole answer. That to GetTable may be longer or shorter than a datagram.
func (p *Port) query(c class, method uint8, attribute, lid uint16, request *datagram) ([]byte, error) {
	const (
		statusAt, transactionAt, attributeAt = 4, 12, 16 // the kernel takes the upper half of the transaction ID
		returning                            = 0x8000
	)
	p.transaction++
	copy(request[:], []byte{1, byte(c), c.version(), method})
	binary.BigEndian.PutUint32(request[transactionAt:], p.transaction)
	binary.BigEndian.PutUint16(request[attributeAt:], attribute)
	reply, err := p.exchange(c, lid, request)
	switch {
	case err != nil:
	case len(reply) < attributeAt || reply[3] != method|replyBit || binary.BigEndian.Uint32(reply[transactionAt:]) != p.transaction:
		err = errors.New("the answer is to another query")
	case binary.BigEndian.Uint16(reply[statusAt:])&^returning != 0:
		err = fmt.Errorf("refused with status %#04x", binary.BigEndian.Uint16(reply[statusAt:])&^returning)
	default:
		return reply, nil
	}
	return nil, fmt.Errorf("query of attribute %#02x: %w", attribute, err)
}
