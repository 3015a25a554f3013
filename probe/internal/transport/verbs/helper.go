//go:build cgo

package verbs

import (
	"context"
	"io"
	"net/netip"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/helper"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// An end on a GPU has a process of its own: a CUDA context takes GPU memory, and blocks a reset, until its process ends.
var helperKind = helper.Kind[blueprint]{Name: "fabric_gpu", Library: "CUDA", Env: []string{
	"CUDA_DEVICE_ORDER=PCI_BUS_ID", // the numbers of nvidia-smi
	"MLX5_SCATTER_TO_CQE=0",        // or the provider would have the processor copy a small message to its place
}}

// blueprint is all that an end is built from.
type blueprint struct {
	Job       session.Job
	Initiator bool
	Terms     terms
	Binding   device.Binding
	Route     spec.Route
	GPU       gpuChoice
	// Peer is the initiator's end, for a responder.
	Peer endpoint
	// Node is the adapter's NUMA node, for a helper.
	Node int
}

func (b blueprint) own() netip.Addr {
	if b.Initiator {
		return b.Terms.From
	}
	return b.Terms.To
}

func (b blueprint) end() end {
	e := end{job: b.Job, terms: b.Terms, binding: b.Binding, route: b.Route, own: b.own(), gpu: b.GPU, work: workOn(b.Binding, b.Job.Spec, b.Terms.Shape)}
	e.work.Initiator, e.work.OnGPU = b.Initiator, b.GPU.GPU != ""
	return e
}

// build makes the end in this process. It takes the lease over, also where it fails.
func (b blueprint) build(ctx context.Context, lease *device.Lease) (io.Closer, error) {
	e := b.end()
	e.lease = lease
	if b.Initiator {
		built := &initiator{e}
		return built, built.build(ctx, nil)
	}
	built := &responder{end: e, peer: b.Peer}
	return built, built.build(ctx, built.listen)
}

func init() {
	if !helperKind.Running() {
		return
	}
	helperKind.Serve(helper.Program[blueprint]{Open: func(ctx context.Context, b blueprint) (io.Closer, error) {
		opened, err := ibverbs.Open(b.Binding.From.Device)
		if err != nil {
			return nil, device.Explain(err, b.Binding.From.PortID, 0)
		}
		return b.build(ctx, &device.Lease{Context: opened, Node: b.Node, Life: context.Background(), Release: func() { _ = opened.Close() }})
	}})
}

// helped is an end in a helper.
type helped struct {
	*helper.End[blueprint]
	life context.Context
}

// DeviceLife implements [session.OnDevice].
func (h helped) DeviceLife() context.Context { return h.life }

// open builds an end, which is an E: here, or on a GPU in a helper that ends with it.
func open[E io.Closer](ctx context.Context, t transport, b blueprint) (none E, _ error) {
	lease, err := t.devices.Lease(b.Binding.From.PortID)
	if err != nil {
		return none, err
	}
	var built io.Closer
	if b.GPU.GPU == "" {
		built, err = b.build(ctx, lease)
	} else {
		built, err = t.inHelper(ctx, b, lease)
	}
	if err != nil {
		return none, err
	}
	return built.(E), nil
}

func (t transport) inHelper(ctx context.Context, b blueprint, lease *device.Lease) (io.Closer, error) {
	process, err := helperKind.Start(t.host.Follow)
	if err != nil {
		lease.Release()
		return nil, err
	}
	unwatch := context.AfterFunc(lease.Life, func() { process.Kill(removed(b.Binding.From.Device)) })
	// CUDA's start cannot be cancelled.
	defer context.AfterFunc(ctx, func() {
		process.Kill(spec.Fail(spec.Busy, spec.SideLocal, "CUDA did not start within the timeout. Raise timeout, or run nvidia-persistenced."))
	})()
	b.Node = lease.Node
	end, err := process.Open(ctx, b, func() {
		unwatch()
		process.Kill(nil)
		<-process.Gone
		lease.Release()
	})
	return helped{end, lease.Life}, err
}
