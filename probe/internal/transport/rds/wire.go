package rds

import "encoding/binary"

// kind is the first byte of a header.
type kind uint8

const (
	// kindData is no header: the whole message is the payload of a send test.
	kindData kind = iota
	// kindHello holds the token, and kindPrepare may bring a region. Each is answered with its own kind.
	// Between them they take all of connecting: over TCP a socket's second message can be the first on
	// a path of its own, and mainline registers a region only on a connection that is up.
	kindHello
	kindPrepare
	// kindStart ends the warm-up of a stream, and holds the arrivals between two credits. The receiver
	// starts its clock and answers in kind.
	// In a stress test it lets the responder send requests, and has no answer.
	kindStart
	// kindTransfer follows an RDMA transfer.
	kindTransfer
	// kindCredit holds the count of a stream's arrivals.
	kindCredit
	// The requests of a stress test, with the transfer that they ask for, and their acknowledgement.
	// Each holds its sequence number.
	kindRequest
	kindRequestRead
	kindRequestWrite
	kindAck
	// kindEnd is the initiator's last request. It is answered in kind once the responder has nothing
	// in flight, with the count of a stream's arrivals.
	kindEnd
	// kindAbort says that the responder has failed, and will say why when the session is closed.
	kindAbort
)

// headerSize is also the least size of a request or acknowledgement.
const headerSize = 16

// header is a kind, seven bytes of 0, and a big-endian value.
type header struct {
	kind  kind
	value uint64
}

func (h header) put(b []byte) {
	binary.BigEndian.PutUint64(b, uint64(h.kind)<<56)
	binary.BigEndian.PutUint64(b[8:], h.value)
}

func parseHeader(b []byte) (h header, ok bool) {
	if len(b) < headerSize {
		return h, false
	}
	h = header{kind(b[0]), binary.BigEndian.Uint64(b[8:])}
	return h, h.kind != kindData && h.kind <= kindAbort && binary.BigEndian.Uint64(b)<<8 == 0
}
