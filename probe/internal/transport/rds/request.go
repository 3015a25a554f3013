package rds

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
)

// A request of a stress test names a region of its sender's. The receiver reads or writes that region,
// and the acknowledgement follows the transfer.

// use is what an RDMA buffer is for.
type use int

const (
	peerReads use = iota
	peerWrites
	readInto
	writeFrom
)

func (t *task) buffer(u use, peer int, sequence uint64) rdssock.Memory {
	index := int(u)*t.slots() + (peer*t.depth+int(sequence%uint64(t.depth)))%t.slots()
	return t.region.Slice(index*int(pages(t.rdmaSize)), t.rdmaSize)
}

// exposedUse returns which of its buffers the request with that sequence number names.
func (t *task) exposedUse(sequence uint64) use {
	if t.requestKind(sequence) == kindRequestWrite {
		return peerWrites
	}
	return peerReads
}

// number tells apart the payloads of all links.
func (t *task) number(from, to uint16, sequence uint64) uint64 {
	return (uint64(from)<<16|uint64(to))*0x9e3779b97f4a7c15 + sequence
}

func (t *task) outgoing(peer int, sequence uint64) uint64 {
	return t.number(t.socket.Addr.Port(), t.peers[peer], sequence)
}

func (t *task) incoming(peer int, sequence uint64) uint64 {
	return t.number(t.peers[peer], t.socket.Addr.Port(), sequence)
}

// readSequence returns which payload a read finds. Without the fence, a read can still be running when
// its buffer is used again, so then each buffer keeps its first.
func (t *task) readSequence(sequence uint64) uint64 {
	if t.Spec.RDMAFence.Or(true) {
		return sequence
	}
	return sequence % uint64(t.depth)
}

func (t *task) message(h header, size int, s stream, peer int) []byte {
	h.put(t.out)
	t.fill(t.out[headerSize:size], s, t.outgoing(peer, h.value))
	return t.out[:size]
}

func (t *task) checkMessage(e event, size int, s stream) error {
	if e.Length != size {
		return corrupt("A message of %d bytes arrived with a length of %d.", size, e.Length)
	}
	return t.check(t.in[headerSize:size], s, t.incoming(e.peer, e.value))
}

func (t *task) sendRequest(ctx context.Context, peer int) error {
	l := &t.links[peer]
	sequence := l.requested
	region, err := t.regionFor(peer, sequence)
	if err != nil {
		return err
	}
	began, err := t.trySend(ctx, peer, t.message(header{t.requestKind(sequence), sequence}, t.size, streamOut, peer), region)
	if err != nil {
		return err
	}
	took, s := time.Since(began), t.slot(peer, sequence)
	if region == &t.expose {
		s.own[t.exposedUse(sequence)] = t.expose.Cookie
	}
	s.sentAt, l.claimed = began, false
	l.requested++
	t.traffic += uint64(t.size)
	t.load.update(func(m *meter) { m.requestsSent, m.inSend = m.requestsSent+1, m.inSend+took })
	return nil
}

// regionFor readies the memory that a request names, and returns how to tell the peer of it.
func (t *task) regionFor(peer int, sequence uint64) (rdssock.Attachment, error) {
	if t.rdmaSize == 0 {
		return nil, nil
	}
	u := t.exposedUse(sequence)
	memory, cookie := t.buffer(u, peer, sequence), &t.slot(peer, sequence).own[u]
	if u == peerReads {
		t.fill(memory.Bytes, streamRDMA, t.outgoing(peer, t.readSequence(sequence)))
	}
	switch {
	case *cookie != 0:
		return cookie, nil
	case t.Spec.RDMAGetMR.Value:
		var err error
		*cookie, err = t.socket.Register(memory, t.usesOnce())
		return cookie, err
	}
	t.expose = rdssock.Expose{Memory: memory, Once: t.usesOnce()}
	return &t.expose, nil
}

func (t *task) usesOnce() bool { return t.Spec.RDMAUseOnce.Or(true) && !t.Spec.RDMACacheMRs.Value }

func (t *task) takeAck(e event) error {
	s, sequence := t.slot(e.peer, e.value), e.value
	rtt := time.Since(s.sentAt)
	t.links[e.peer].acknowledged++
	u, moved := t.exposedUse(sequence), uint64(t.rdmaSize)
	t.load.update(func(m *meter) {
		m.acksReceived, m.inRoundTrips = m.acksReceived+1, m.inRoundTrips+rtt
		m.samples.Add(rtt)
		m.moved(moved, u == peerWrites)
	})
	if err := t.checkMessage(e, t.ackSize, streamAck); err != nil || moved == 0 {
		return err
	}
	if u == peerWrites {
		if err := t.check(t.buffer(u, e.peer, sequence).Bytes, streamBack, t.incoming(e.peer, sequence)); err != nil {
			return err
		}
	}
	if t.Spec.RDMACacheMRs.Value {
		return nil
	}
	cookie := s.own[u]
	if s.own[u] = 0; t.usesOnce() {
		return nil
	}
	return t.socket.Free(cookie)
}

func (m *meter) moved(bytes uint64, in bool) {
	if in {
		m.rdmaIn += bytes
	} else {
		m.rdmaOut += bytes
	}
}

func (t *task) takeRequest(e event) error {
	if t.rdmaSize > 0 && e.Cookie == 0 {
		return failures.Malformed("region")
	}
	t.slot(e.peer, e.value).peer = e.Cookie
	t.links[e.peer].received++
	t.load.update(func(m *meter) { m.requestsReceived++ })
	return t.checkMessage(e, t.size, streamOut)
}

// A transfer's tag holds its link in the low bits, and its sequence number above them.
const linkBits = 8

func (t *task) sendAck(ctx context.Context, peer int) error {
	l := &t.links[peer]
	sequence := l.answered
	s := t.slot(peer, sequence)
	var transfer rdssock.Attachment
	if t.rdmaSize > 0 {
		transfer = &t.transfer
		t.transfer = rdssock.Transfer{Cookie: s.peer, Vectors: t.Spec.RDMAVectors.Or(1), Notify: true, Tag: sequence<<linkBits | uint64(peer)}
		if t.requestKind(sequence) == kindRequestWrite {
			t.transfer.Write, t.transfer.Local = true, t.buffer(writeFrom, peer, sequence)
		} else {
			t.transfer.Fence, t.transfer.Local = t.Spec.RDMAFence.Or(true), t.buffer(readInto, peer, sequence)
		}
		// This is the payload of a write, and hides from a read what an earlier one left.
		t.fill(t.transfer.Local.Bytes, streamBack, t.outgoing(peer, sequence))
	}
	began, err := t.trySend(ctx, peer, t.message(header{kindAck, sequence}, t.ackSize, streamAck, peer), transfer)
	if err != nil {
		return err
	}
	took := time.Since(began)
	if l.answered++; transfer != nil {
		s.busy = true
		l.transfers++
	}
	t.traffic += uint64(t.ackSize + t.rdmaSize)
	t.load.update(func(m *meter) { m.acksSent, m.inSend = m.acksSent+1, m.inSend+took })
	return nil
}

// complete takes the ends of transfers. Their tags are this end's own.
func (t *task) complete(ctx context.Context, completions []rdssock.Completion) error {
	for _, done := range completions {
		peer, sequence := int(done.Tag&(1<<linkBits-1)), done.Tag>>linkBits
		read := t.requestKind(sequence) == kindRequestRead
		if read {
			if err := t.checkRead(ctx, t.buffer(readInto, peer, sequence).Bytes, streamRDMA, t.incoming(peer, t.readSequence(sequence))); err != nil {
				return err
			}
		}
		t.slot(peer, sequence).busy = false
		t.links[peer].transfers--
		t.load.update(func(m *meter) { m.moved(uint64(t.rdmaSize), read) })
		if err := t.flush(ctx, peer); err != nil {
			return err
		}
	}
	return nil
}
