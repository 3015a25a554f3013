//go:build cgo

package verbs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdmacm"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func (e *end) usesCM() bool { return usesCM(e.job.Spec, e.binding.Port) }

// connect points the end at its peer. With the connection manager, connectCM must follow.
func (e *end) connect(ctx context.Context, other endpoint) error {
	peer := verbsloop.Peer{QPs: other.QPs, Addr: other.Addr, RKey: other.RKey}
	var err error
	switch {
	case e.usesCM():
		err = e.openCM()
	case e.job.Spec.Transport == spec.UD:
		err = e.address(ctx, &peer)
	default:
		for i := 0; i < len(other.QPs) && err == nil; i++ {
			err = e.connectQP(e.parts.QPs[i], e.connection(other.QPs[i], other.PSN, e.self.PSN))
		}
	}
	if err == nil {
		e.engine.Connect(peer)
	}
	return err
}

// connectQP refuses a static_rate that the driver has changed or dropped, which it does without an error.
func (e *end) connectQP(qp *ibverbs.QP, c ibverbs.Connection) error {
	if err := qp.Connect(c); err != nil || c.Address.StaticRate == 0 {
		return err
	}
	switch applied, err := qp.StaticRate(); {
	case err != nil || applied == c.Address.StaticRate:
		return err
	case applied == 0:
		return e.unsupported("ignores a static_rate of %s. Leave it out.", e.job.Spec.StaticRate.Value)
	default:
		return e.unsupported("would pace at %gGbit/s, given a static_rate of %s. Ask for that rate, or leave the option out.", applied.Gbits(),
			e.job.Spec.StaticRate.Value)
	}
}

func (e *end) connection(peerQP, peerPSN, psn uint32) ibverbs.Connection {
	s := e.job.Spec
	return ibverbs.Connection{Address: e.binding.Address(s), MTU: int(e.binding.MTU), PeerQP: peerQP, PeerPSN: peerPSN, PSN: psn,
		ReadsServed: e.terms.Reads, ReadsIssued: e.terms.Reads, Timeout: e.qpTimeout(), Retries: s.RetryCount.Or(spec.DefaultRetryCount)}
}

// softwareQPTimeout is about a second.
const softwareQPTimeout = 18

// qpTimeout is longer by default for the acceptance of a software device, which has no rate. It queues those deep streams for longer
// than the usual timeout. Retransmissions then take all the processors' time, and a healthy port seems dead.
func (e *end) qpTimeout() int {
	if e.job.Acceptance && e.binding.Port.Rate == 0 {
		return e.job.Spec.QPTimeout.Or(softwareQPTimeout)
	}
	return e.job.Spec.QPTimeout.Or(spec.DefaultQPTimeout)
}

func (e *end) newAH(address ibverbs.Address) (*ibverbs.AH, error) {
	ah, err := e.domain.NewAH(address)
	if err == nil {
		e.handles = append(e.handles, ah)
	}
	return ah, err
}

// address makes a UD end's handles. They come from the link and the Spec, never from a received
// header, whose hop limit and class the fabric has changed.
func (e *end) address(ctx context.Context, peer *verbsloop.Peer) (err error) {
	address, err := e.binding.DatagramAddress(e.job.Spec)
	if err != nil {
		return err
	}
	sender := e.binding.Sender()
	if peer.Control, err = e.newAH(address); err != nil {
		return err
	}
	peer.Data, peer.SenderOffset, peer.Sender, peer.SenderLID = peer.Control, sender.Offset, sender.Raw, sender.LID
	if !e.job.Spec.Multicast.Value {
		return nil
	}
	if err := e.openCM(); err != nil {
		return err
	}
	group, err := e.cm.Join(ctx, e.own, e.groupAddress())
	if err != nil {
		return e.explainCM(err)
	}
	if !e.work.Initiator {
		return e.domain.Attach(e.parts.QPs[0], group.GID, group.LID)
	}
	address.Global, address.GID, address.LID = true, group.GID, group.LID
	peer.Multicast = true
	peer.Data, err = e.newAH(address)
	return err
}

// groupAddress picks the session's group among those for use within an organisation. It follows from a
// hash of the token, so that a caller names no group and the address does not give the token away.
func (e *end) groupAddress() netip.Addr {
	hash := fnv.New32a()
	hash.Write(e.greeting(0))
	id := hash.Sum(nil)
	if e.own.Is4() {
		return netip.AddrFrom4([4]byte{239, 193, id[2] | 1, id[3]})
	}
	return netip.AddrFrom16([16]byte{0xff, 0x18, 12: id[0] | 0x80, id[1], id[2], id[3]})
}

func (e *end) openCM() (err error) {
	if e.cm, err = rdmacm.Open(); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM) {
		return spec.Fail(spec.Unsupported, spec.SideLocal, "rdma_cm cannot be used (%v). Load the module rdma_ucm, and let this user open that file.", err)
	}
	if err == nil {
		e.domain.Defer(e.cm.Close)
	}
	return err
}

func (e *end) greeting(lane int) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, e.job.Token), uint32(lane))
}

// connectCM joins the QPs one after another, through the connection manager.
func (e *end) connectCM(ctx context.Context, other endpoint) error {
	s := e.job.Spec
	for lane, own := range e.parts.QPs {
		qp := rdmacm.QP{Number: own.Number, Reads: e.terms.Reads, Retries: s.RetryCount.Or(spec.DefaultRetryCount), SRQ: s.SRQ.Value}
		if e.binding.Port.LinkLayer != spec.IWARP {
			qp.Ready = func(a rdmacm.Agreed) error { return e.connectQP(own, e.connectionByCM(a)) }
		}
		var err error
		if e.work.Initiator {
			err = e.cm.Connect(ctx, e.own, netip.AddrPortFrom(e.terms.To, other.CMPort), s.DSCP.Value<<2, e.greeting(lane), qp)
		} else {
			err = e.cm.Accept(ctx, func(greeting []byte) bool { return bytes.HasPrefix(greeting, e.greeting(lane)) }, qp)
		}
		if err != nil {
			return e.explainCM(err)
		}
	}
	return nil
}

// connectionByCM keeps the options that were asked for, and takes the service level from the path where none was.
func (e *end) connectionByCM(a rdmacm.Agreed) ibverbs.Connection {
	c := e.connection(a.PeerQP, a.PeerPSN, a.PSN)
	if e.job.Spec.ServiceLevel.Value == 0 {
		c.Address.ServiceLevel = a.ServiceLevel
	}
	return c
}

func (e *end) explainCM(err error) error {
	switch {
	case errors.Is(err, rdmacm.ErrRejected):
		return spec.Fail(spec.NoPath, spec.SidePath, "%v. %s may belong to another host, or the two ends' default RoCE versions differ.", err, e.terms.To)
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, unix.ECONNABORTED) || errors.Is(err, unix.ETIMEDOUT):
		return spec.Fail(spec.NoAnswer, spec.SidePath, "The connection manager on %s got no answer (%v). Check the cables, switch ports and firewall rules between the two ports.", e.binding.From.PortID, err)
	}
	return e.explain(err)
}
