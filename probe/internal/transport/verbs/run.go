//go:build cgo

package verbs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// alive is how lately the peer must have been heard for a test that ran out of time to count as slow, and not as silent.
const alive = 500 * time.Millisecond

type initiator struct{ end }

func (in *initiator) Offer() json.RawMessage { return session.Encode(offer{in.terms, in.self}) }

func (in *initiator) Connect(ctx context.Context, raw json.RawMessage) (spec.Route, error) {
	other, err := session.Decode[endpoint](raw)
	memory, asAsked := peerGPU(in.job.Spec, other.GPU)
	if err != nil || !other.valid(in.work.Lanes()) || !asAsked {
		return in.route, failures.Malformed("answer")
	}
	in.route.GPU, in.route.PeerGPU = in.self.GPU, memory
	ctx, cancel := session.During(ctx, in.lease.Life)
	defer cancel()
	if err = in.connect(ctx, other); err == nil && in.usesCM() {
		ctx, cancel := context.WithTimeout(ctx, session.Silence+time.Duration(in.work.Lanes())*100*time.Millisecond)
		defer cancel()
		err = in.connectCM(ctx, other)
	}
	return in.route, in.explain(err)
}

func (in *initiator) Run(ctx context.Context) (session.Outcome, error) {
	counts, err := in.run(ctx, in.job.Spec.CPU)
	outcome := session.Outcome{Tally: in.tally(counts), RTT: counts.RTT, Notes: distanceNotes(in.route)}
	if s := in.job.Spec; s.Transport != spec.RC && s.Test.Latency() {
		outcome.Loss = &spec.Loss{Sent: counts.Lost, Lost: counts.Lost}
		if counts.RTT != nil {
			outcome.Loss.Sent += counts.RTT.Count
		}
	}
	if counts.Depth < in.work.Depth && err == nil {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("The path is so slow that the depth was lowered to %d. Set depth to keep more messages in flight.",
			counts.Depth))
	}
	if silence, ok := errors.AsType[verbsloop.Silence](err); ok && silence.For < alive && (counts.RTT != nil || counts.Completed > 0) {
		if counts.RTT == nil && (in.job.Spec.Transport != spec.RC || in.job.Spec.Bidirectional.Value) {
			return outcome, spec.Fail(spec.Busy, spec.SideLocal, "Messages were still arriving when the timeout ended. Raise timeout, or lower depth and rx_depth.")
		}
		outcome.Notes, err = append(outcome.Notes, "The timeout ended the test. The figures cover what had arrived by then."), nil
	}
	return outcome, in.failure(counts, err)
}

type responder struct {
	end
	peer endpoint
}

// listen readies the responder for the initiator's first packet.
func (r *responder) listen(ctx context.Context) (err error) {
	if err = r.connect(ctx, r.peer); err == nil && r.usesCM() {
		r.self.CMPort, err = r.cm.Listen(r.own, r.job.Spec.DSCP.Value<<2)
	}
	return err
}

func (r *responder) Answer() json.RawMessage { return session.Encode(r.self) }

func (r *responder) Serve(ctx context.Context) (tally session.Tally, err error) {
	ctx, cancel := session.During(ctx, r.lease.Life)
	defer cancel()
	if r.usesCM() {
		if err := r.connectCM(ctx, r.peer); err != nil && ctx.Err() == nil {
			return tally, err
		}
	}
	if r.idle() || ctx.Err() != nil {
		<-ctx.Done()
		tally.CPU = new(0.0)
		return tally, r.failure(verbsloop.Counts{}, nil)
	}
	counts, err := r.run(ctx, r.job.Spec.PeerCPU)
	if _, cancelled := errors.AsType[verbsloop.Silence](err); cancelled {
		err = nil
	}
	return r.tally(counts), r.failure(counts, err)
}

func (e *end) run(ctx context.Context, cpu spec.Opt[int]) (verbsloop.Counts, error) {
	ctx, cancel := session.During(ctx, e.lease.Life)
	defer cancel()
	return e.engine.Run(ctx, loop.Placement{CPU: cpu, Node: e.lease.Node})
}

// tally has RC's sender count what was acknowledged. Elsewhere a completion says only that a message
// has left, so the receiver counts.
func (e *end) tally(c verbsloop.Counts) session.Tally {
	size := uint64(e.work.Size)
	t := session.Tally{Traffic: c.Posted * size, CPU: &c.Cores}
	if e.job.Spec.Transport == spec.RC {
		t.Arrived = session.Flow{Messages: c.Completed, Bytes: c.Completed * size, Elapsed: c.Sending, Peak: c.Peak * float64(size)}
	} else {
		t.Sent, t.Arrived = c.Sent, session.Flow{Messages: c.Arrived, Bytes: c.Arrived * size, Elapsed: c.Arriving}
	}
	return t
}

func removed(device string) error {
	return spec.Fail(spec.NoDevice, spec.SideLocal, "%s failed or was removed during the test. Look at the kernel's log.", device)
}

func (e *end) failure(counts verbsloop.Counts, err error) error {
	const check = "Check the cables, switch ports and firewall rules between them."
	port, size, mtu := e.binding.From.PortID, spec.Size(e.work.Size), e.binding.MTU
	silence, silent := errors.AsType[verbsloop.Silence](err)
	completion, failed := errors.AsType[verbsloop.FailedCompletion](err)
	hint := ""
	if size > 256 && (silence.Greeted || e.job.Spec.Transport == spec.RC) {
		hint = fmt.Sprintf(" If small messages pass, a switch has a smaller MTU than the ports' %s.", mtu)
	}
	switch {
	case e.lease.Life.Err() != nil:
		return removed(port.Device)
	case counts.Corrupt > 0:
		return spec.Fail(spec.Corrupt, spec.SidePath,
			"Payloads of %s arrived corrupted at %s. The link's checksums missed it, so suspect an adapter, its PCIe link or memory.", size, port)
	case silent:
		return spec.Fail(spec.NoAnswer, spec.SidePath, "%s heard nothing from the other end's %s for %s. %s%s", port, e.binding.To.PortID, silence.For.Round(time.Millisecond), check, hint)
	case failed && completion.Status == ibverbs.RetryExceeded:
		return spec.Fail(spec.NoAnswer, spec.SidePath, "%s got no acknowledgement from the other end's %s, retransmissions included. %s%s", port, e.binding.To.PortID, check, hint)
	case failed:
		return spec.Fail(spec.CompletionError, spec.SidePath, "A work request on %s failed: %v. Look at both hosts' kernel logs and port counters.", port, completion)
	}
	return e.explain(err)
}
