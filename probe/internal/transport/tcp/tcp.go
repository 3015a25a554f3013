// Package tcp runs send_lat and send_bw over a plain TCP connection: the control that tells a slow
// host from a slow fabric.
//
// The initiator sends the token, and the responder returns it. A latency test then has each message
// echoed. A bandwidth test warms up in rounds, each a count, that many messages and a one-byte
// acknowledgement. A count of 0 starts the responder's clock, and is acknowledged before the stream
// begins. Both tests end when the initiator closes its half and the responder acknowledges that.
package tcp

import (
	"context"
	"encoding/json"
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/dataport"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// New returns the tcp transport.
func New() session.Transport { return transport{} }

type transport struct{}

func (transport) Ready(_ context.Context, job session.Job) (spec.Route, error) {
	return spec.Route{}, checkBuffers(job.Spec)
}

func (transport) Plan(_ context.Context, job session.Job, _ spec.Host) (session.Plan, error) {
	remote := job.Spec.PeerAddress.Or(job.Remote).Unmap()
	local, err := dataport.Source(remote)
	route := spec.Route{Local: local, Remote: remote}
	size := job.Spec.MessageSize(0)
	return session.Plan{
		Route: route,
		Size:  size,
		Needs: needs(job, local, size),
		Open: func(context.Context) (session.Initiator, error) {
			return &initiator{job: job, route: route}, nil
		},
	}, err
}

func (transport) Accept(_ context.Context, job session.Job, raw json.RawMessage) (session.Acceptance, error) {
	offer, err := session.Decode[dataport.Offer](raw)
	if err != nil {
		return session.Acceptance{}, err
	}
	addr, err := dataport.Own(job, offer.Address)
	if err != nil {
		return session.Acceptance{}, err
	}
	if err := checkBuffers(job.Spec); err != nil {
		return session.Acceptance{}, err
	}
	return session.Acceptance{
		Needs: needs(job, addr, receiveSize(job.Spec)),
		Open:  func(ctx context.Context) (session.Responder, error) { return listen(ctx, job, addr) },
	}, nil
}

func needs(job session.Job, addr netip.Addr, buffer spec.Size) session.Needs {
	return session.Needs{Addr: addr, Memory: buffer + 2*job.Spec.SocketBuffer.Value}
}

// receiveSize is the responder's buffer. A stream is counted in bytes, whatever its messages' size.
func receiveSize(s spec.Spec) spec.Size {
	if s.Test.Bandwidth() {
		return 256 * spec.KiB
	}
	return s.MessageSize(0)
}

func corrupt(offset uint64, size spec.Size) *spec.Failure {
	return spec.Fail(spec.Corrupt, spec.SidePath,
		"Byte %d of message %d arrived corrupted, though TCP's checksum passed. Suspect memory, an adapter's offloads, or a device that rewrites packets.",
		offset%uint64(size), offset/uint64(size))
}
