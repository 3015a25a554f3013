//go:build cgo

package verbs

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/cuda"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/loop"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdmacm"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// end is either end of a session, with a protection domain of its own.
type end struct {
	job     session.Job
	terms   terms
	work    verbsloop.Work
	binding device.Binding
	route   spec.Route
	own     netip.Addr // for the connection manager
	gpu     gpuChoice

	lease   *device.Lease
	domain  *ibverbs.Domain
	parts   verbsloop.Parts
	handles []*ibverbs.AH
	engine  *verbsloop.Engine
	cm      *rdmacm.Channel
	self    endpoint
}

// workOn fits a test to this end's adapter. The one without a link layer is EFA, which refuses a send that asks for no completion.
func workOn(b device.Binding, s spec.Spec, shape verbsloop.Shape) verbsloop.Work {
	return verbsloop.Work{Spec: s, Shape: shape, OneSegment: b.Limits.Segments < 2, SignalsAll: b.Port.LinkLayer == spec.OtherLink}
}

func (e *end) idle() bool { return e.job.Spec.Passive() && !e.work.Initiator }

func (e *end) needs() session.Needs {
	local, gpu, exposed := e.work.Memory()
	return session.Needs{Port: e.binding.From.PortID, Memory: spec.Size(local + gpu + exposed), Polls: !e.idle() && !e.job.Spec.Events.Value,
		SlowToOpen: e.work.OnGPU}
}

func (e *end) unsupported(format string, args ...any) error {
	return spec.Fail(spec.Unsupported, spec.SideLocal, "%s "+format, append([]any{e.binding.From.Device}, args...)...)
}

func (e *end) completions() int { return e.work.Lanes() * (e.work.SendDepth() + e.work.Receives()) }

// checkAdapter refuses what this end's adapter says that it cannot do.
func (e *end) checkAdapter() error {
	s, w, limits, iWARP := e.job.Spec, e.work, e.binding.Limits, e.binding.Port.LinkLayer == spec.IWARP
	_, errAddress := e.binding.DatagramAddress(s)
	switch {
	case iWARP && (s.Transport != spec.RC || w.Numbered() || s.CongestType.Set):
		return e.unsupported("is an iWARP adapter, which has only rc, and neither congest_type nor the immediate data that write_bw needs for verify.")
	case iWARP && (s.ServiceLevel.Value != 0 || s.FlowLabel.Value != 0 || s.StaticRate.Set || s.MTU.Set || s.QPTimeout.Set || s.RetryCount.Set):
		return e.unsupported("is an iWARP adapter, where TCP has no use for service_level, flow_label, static_rate, mtu, qp_timeout or retry_count.")
	case s.Transport == spec.UD && errAddress != nil:
		return errAddress
	case s.RelaxedOrdering.Value && !ibverbs.HasRelaxedOrdering():
		return e.unsupported("cannot take relaxed_ordering, which needs rdma-core 28 or later.")
	case w.SignalsAll && s.CQModeration.Value > 1:
		return e.unsupported("completes every send, so cq_moderation can only be 1.")
	case w.Atomics() && !limits.Atomics:
		return e.unsupported("has no atomic operations.")
	case (w.Reads() || w.Atomics()) && e.terms.Reads == 0:
		return e.unsupported("or the other end's adapter has no RDMA reads over rc. Use send_lat or send_bw, over ud if need be.")
	case spec.Size(w.Size) > e.binding.MaxMessage && e.binding.MaxMessage > 0:
		return e.unsupported("takes messages of at most %s.", e.binding.MaxMessage)
	case s.SRQ.Value && w.Lanes()*w.Receives() > limits.SRQDepth:
		return e.unsupported("takes at most %d receives in a shared queue, and the test needs %d. Lower rx_depth or qps, or leave srq out.", limits.SRQDepth, w.Lanes()*w.Receives())
	case s.Multicast.Value && limits.MulticastGroups == 0:
		return e.unsupported("has no multicast.")
	case e.completions() > limits.CQDepth:
		return e.unsupported("takes at most %d completions in a queue, and the test needs %d. Lower depth, rx_depth or qps.", limits.CQDepth, e.completions())
	}
	return nil
}

func (e *end) explain(err error) error {
	return device.Explain(err, e.binding.From.PortID, e.needs().Memory)
}

// build makes the end's objects and then calls more, which may be nil. On an error it leaves nothing behind.
func (e *end) build(ctx context.Context, more func(context.Context) error) (err error) {
	if e.domain, err = e.lease.Context.NewDomain(); err != nil {
		e.lease.Release()
		return e.explain(err)
	}
	e.domain.Defer(func() error { return ibverbs.CloseAHs(e.handles) }) // after the QPs, whose sends may still use them
	if err = e.buildParts(); err == nil && more != nil {
		err = more(ctx)
	}
	if err != nil {
		return errors.Join(e.explain(err), e.Close())
	}
	return nil
}

// DeviceLife implements [session.OnDevice].
func (e *end) DeviceLife() context.Context { return e.lease.Life }

func (e *end) Close() error {
	defer e.lease.Release()
	return e.domain.Close()
}

// remoteAccess is all that the other end's test needs.
func (e *end) remoteAccess() ibverbs.Access {
	switch w := e.work; {
	case !w.Targeted() || w.Sends():
		return 0
	case w.Writes():
		return ibverbs.RemoteWrite
	case w.Reads():
		return ibverbs.RemoteRead
	}
	return ibverbs.RemoteAtomic
}

// ordering is relaxed by default, as in perftest and NCCL. write_lat watches a message's last byte, and so keeps the order.
func (e *end) ordering() ibverbs.Access {
	if s := e.job.Spec; s.Test != spec.WriteLat && s.RelaxedOrdering.Or(ibverbs.HasRelaxedOrdering()) {
		return ibverbs.RelaxedOrdering
	}
	return 0
}

func (e *end) buildRegions() (err error) {
	w, parts := e.work, &e.parts
	own, shared := ibverbs.LocalWrite|e.ordering(), e.remoteAccess()|e.ordering()
	if w.Reads() && e.binding.Port.LinkLayer == spec.IWARP {
		own |= ibverbs.RemoteWrite // there, a read's answer is a write
	}
	if !w.Reads() {
		shared |= ibverbs.LocalWrite // verbs demands it of a region that others change
	}
	build := func(region *ibverbs.Region, size int, access ibverbs.Access, onGPU bool) {
		switch {
		case size == 0 || err != nil:
		case onGPU:
			*region, err = e.newGPURegion(size, access)
		default:
			*region, err = e.domain.NewRegion(size, e.lease.Node, access)
		}
	}
	local, gpu, exposed := w.Memory()
	build(&parts.Local, local, own, false)
	build(&parts.GPU, gpu, own, true)
	build(&parts.Exposed, exposed, shared, w.OnGPU)
	parts.Fetch = cuda.FetchFunc()
	return err
}

func (e *end) buildParts() (err error) {
	s, w, parts := e.job.Spec, e.work, &e.parts
	if err := e.buildRegions(); err != nil {
		return err
	}
	parts.CQ, err = e.domain.NewCQ(ibverbs.CQAttr{Depth: e.completions(), Events: s.Events.Value || w.Dozes()})
	if err != nil {
		return err
	}
	if s.SRQ.Value {
		if parts.SRQ, err = e.domain.NewSRQ(w.Lanes()*w.Receives(), w.Segments()); err != nil {
			return err
		}
	}
	if err := e.buildLanes(); err != nil {
		return err
	}
	e.self.PSN, e.self.Addr, e.self.RKey = rand.Uint32N(1<<24), parts.Exposed.Addr(), parts.Exposed.RKey

	bounds := loop.Bounds{Iterations: e.job.Iterations, Duration: e.job.Duration, Silence: e.silence()}
	if e.engine, err = verbsloop.New(w, e.job.Token, bounds, *parts); err != nil {
		return err
	}
	e.domain.Defer(e.engine.Close)
	return nil
}

// silence lets RC finish the retransmissions that were asked for. A responder waits out its lease.
func (e *end) silence() time.Duration {
	s, timeout := e.job.Spec, e.qpTimeout()
	if !e.work.Initiator || timeout > 24 {
		return 48 * time.Hour
	}
	wait := max(session.Silence, 2*4096<<timeout*time.Duration(s.RetryCount.Or(spec.DefaultRetryCount)+1))
	if s.Reversed.Value && !e.work.Counted() { // the peer's reads and writes show no sign of themselves here
		wait += e.job.Duration
	}
	return wait
}
