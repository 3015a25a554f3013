//go:build cgo

package verbs

import (
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	streamDepth, streamWindow   = 128, 512
	latencyDepth, latencyWindow = 16, 4
	// inFlight bounds what the default depth lets wait in a queue, and so what verify keeps in memory.
	inFlight = 16 << 20
	maxQueue = 32768
	maxReads = 255
	// queueReserve is what a queue needs for control messages, at the most.
	queueReserve = 16
)

func usesCM(s spec.Spec, port spec.Port) bool { return s.RDMACM.Value || port.LinkLayer == spec.IWARP }

// negotiate settles what was not asked for by what both adapters can do, and refuses what was asked for and cannot be.
func negotiate(s spec.Spec, path device.Path) (terms, error) {
	t := terms{Link: path.Link}
	size := s.MessageSize(path.Link.MTU)
	if s.Transport == spec.UD && size > path.Link.MTU {
		return t, spec.Fail(spec.Unsupported, spec.SidePath, "A UD message must fit one packet: %s is over the path's MTU of %s.", size, path.Link.MTU)
	}
	depth, window := latencyDepth, latencyWindow
	if s.Test.Bandwidth() {
		fit := max(4, inFlight/int(size)/s.QPs.Or(1))
		least := max(s.PostList.Value, s.CQModeration.Value)
		depth, window = max(min(streamDepth, fit), 2*least), max(min(streamWindow, fit), 2*least, s.Depth.Value)
	} else if s.Verify.Value && size > inFlight/8 {
		window = 1
	}
	reads := maxReads
	for _, end := range []struct {
		port spec.Port
		side spec.Side
	}{{path.Local, spec.SideLocal}, {path.Peer, spec.SidePeer}} {
		queue := min(end.port.MaxQueue-queueReserve, maxQueue)
		for _, limit := range []struct {
			option      string
			asked, most int
		}{
			{"depth", s.Depth.Value, queue}, {"rx_depth", s.RxDepth.Value, queue}, {"post_list", s.PostList.Value, queue},
			{"cq_moderation", s.CQModeration.Value, queue}, {"outstanding_reads", s.OutstandingReads.Value, end.port.MaxReads},
		} {
			if limit.asked > limit.most {
				return t, spec.Fail(spec.Unsupported, end.side, "%s is %d, and %s allows at most %d.", limit.option, limit.asked, end.port.Device, max(0, limit.most))
			}
		}
		depth, window, reads = min(depth, queue), min(window, queue), min(reads, end.port.MaxReads)
	}
	t.Shape = verbsloop.Shape{Size: int(size), Depth: s.Depth.Or(max(1, depth)), Window: s.RxDepth.Or(max(1, window))}
	if w := (verbsloop.Work{Spec: s}); w.Reads() || w.Atomics() {
		t.Reads = s.OutstandingReads.Or(max(0, reads))
	}
	if usesCM(s, path.Local) || s.Multicast.Value {
		return t, t.chooseAddresses(path)
	}
	return t, nil
}

// chooseAddresses finds IP addresses for the connection manager: on RoCE those of the GIDs.
func (t *terms) chooseAddresses(path device.Path) error {
	if ours, theirs := path.Link.From.GID.Addr, path.Link.To.GID.Addr; path.Local.LinkLayer == spec.RoCE {
		if hasAddress(path.Local, ours) && hasAddress(path.Peer, theirs) {
			t.From, t.To = ours, theirs
		}
	} else {
		for _, own := range path.Local.Addresses {
			for _, other := range path.Peer.Addresses {
				if own.Addr().Is4() == other.Addr().Is4() && (!t.From.IsValid() || own.Contains(other.Addr())) {
					t.From, t.To = own.Addr(), other.Addr()
				}
			}
		}
	}
	if !t.From.IsValid() {
		return spec.Fail(spec.Unsupported, spec.SidePath, "rdma_cm, which multicast and iWARP also go through, needs IP addresses of one family on %s and on the peer's %s. On InfiniBand, give them to the IPoIB interfaces.",
			path.Local.PortID, path.Peer.PortID)
	}
	return nil
}

func hasAddress(port spec.Port, addr netip.Addr) bool {
	return slices.ContainsFunc(port.Addresses, func(p netip.Prefix) bool { return p.Addr() == addr })
}

// valid holds an initiator's terms against the Spec and the responder's port, before any of them reaches C.
func (t terms) valid(s spec.Spec, port spec.Port) bool {
	within := func(value int, asked spec.Opt[int], least, most int) bool {
		return value >= least && value <= most && asked.Or(value) == value
	}
	size := s.MessageSize(t.Link.MTU)
	return t.Shape.Size == int(size) && (s.Transport != spec.UD || size <= t.Link.MTU) && s.MTU.Or(t.Link.MTU) == t.Link.MTU &&
		within(t.Shape.Depth, s.Depth, max(1, s.PostList.Value, s.CQModeration.Value), maxQueue) &&
		within(t.Shape.Window, s.RxDepth, 1, maxQueue) &&
		within(t.Reads, s.OutstandingReads, 0, min(maxReads, port.MaxReads)) &&
		(hasAddress(port, t.To) || (!usesCM(s, port) && !s.Multicast.Value))
}
