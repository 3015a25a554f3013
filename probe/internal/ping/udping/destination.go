//go:build cgo

package udping

import (
	"errors"
	"hash/crc32"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// renewEvery is how often a silence may renew a destination's handles.
const renewEvery = 10 * time.Second

// destination is a peer's station, with a handle for each flow label.
type destination struct {
	qp     uint32
	sender device.Sender
	first  ibverbs.Address // that of the first handle
	roce   bool
	// Only its owner's goroutine changes these, and handles under the station's lock.
	handles []*ibverbs.AH
	renewed time.Time
}

// newDestination may block while the kernel finds the peer's MAC address, so it takes no lock.
func (s *station) newDestination(b device.Binding, asked spec.Spec, qp uint32) (d destination, err error) {
	d, count := destination{qp: qp, sender: b.Sender(), roce: b.Port.LinkLayer == spec.RoCE}, 1
	d.first, err = b.DatagramAddress(asked)
	if err != nil {
		return d, err
	}
	if d.roce {
		d.first.FlowLabel, count = firstFlowLabel(b.Link), asked.Flows.Or(spec.DefaultFlows)
	}
	d.handles, err = s.newHandles(d.first, count)
	return d, err
}

// firstFlowLabel follows from the two addresses alone, so that a flow keeps its path when the pair
// reconnects or either end restarts. Pairs start at different labels, to cover more paths.
func firstFlowLabel(link device.Link) uint32 {
	const labels = 16383 - 64 // from 1 to 16383, each gives a UDP source port of its own
	from, to := link.From.GID.Addr.As16(), link.To.GID.Addr.As16()
	return crc32.Checksum(append(from[:], to[:]...), castagnoli)%labels + 1
}

func (s *station) newHandles(address ibverbs.Address, count int) (handles []*ibverbs.AH, err error) {
	for range count {
		ah, err := s.domain.NewAH(address)
		if err != nil {
			return nil, errors.Join(device.Explain(err, s.key.port, 0), ibverbs.CloseAHs(handles))
		}
		handles = append(handles, ah)
		address.FlowLabel++
	}
	return handles, nil
}

// renew follows a silence. A RoCE adapter keeps in a handle the MAC address that the next hop had at
// its making, and would go on sending there after a failover or a change of route. Where the kernel
// finds no address now, the old handles stay, and the silence goes on counting as loss.
func (s *station) renew(f follower, d *destination) {
	if !d.roce || time.Since(d.renewed) < renewEvery {
		return
	}
	d.renewed = time.Now()
	handles, err := s.newHandles(d.first, len(d.handles))
	if err == nil {
		s.mu.Lock()
		handles, d.handles = d.handles, handles
		s.mu.Unlock()
		err = s.retire(f, handles)
	}
	if err != nil {
		s.service.env.Logger.Debug("Renewing the address handles of pings failed", "port", s.key.port.String(), "err", err)
	}
}

// retire closes handles that f posts with no more, once what it has posted has left.
func (s *station) retire(f follower, handles []*ibverbs.AH) error {
	const step, most = time.Millisecond, 200
	for i := 0; i < most && len(handles) > 0 && s.inFlightFor(f); i++ {
		time.Sleep(step)
	}
	return ibverbs.CloseAHs(handles)
}
