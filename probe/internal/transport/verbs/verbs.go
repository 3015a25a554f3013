//go:build cgo

package verbs

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/device"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/verbsloop"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// terms are what the initiator has settled for both ends.
type terms struct {
	Link  device.Link     `json:"link"` // as the initiator holds it
	Shape verbsloop.Shape `json:"shape"`
	// Reads is how many reads and atomics each QP has on the wire.
	Reads int `json:"reads"`
	// From and To are the IP addresses of the two ports, where the connection manager is used.
	From netip.Addr `json:"from,omitzero"`
	To   netip.Addr `json:"to,omitzero"`
}

// endpoint is one end, once it is built. The responder's is its answer.
type endpoint struct {
	QPs []uint32 `json:"qps"` //nolint:revive // queue pairs, not queries per second
	PSN uint32   `json:"psn"`
	// Addr and RKey reach the region that the end exposes.
	Addr uint64 `json:"addr,string,omitempty"`
	RKey uint32 `json:"rkey,omitempty"`
	// CMPort is where a responder's connection manager listens.
	CMPort uint16 `json:"cm_port,omitempty"`
	// GPU is nil for an end in host memory.
	GPU *spec.GPUMemory `json:"gpu,omitempty"`
}

type offer struct {
	terms
	endpoint
}

const maxQPNumber = 1<<24 - 2

func (p endpoint) valid(lanes int) bool {
	return len(p.QPs) == lanes && p.PSN < 1<<24 && !slices.ContainsFunc(p.QPs, func(n uint32) bool { return n > maxQPNumber })
}

// Host is what tests on a GPU ask of the machine.
type Host interface {
	AllowsGPU() bool
	// GPUs is as [host.Inventory.GPUs].
	GPUs(device string) []host.GPU
	// Follow has a process watched for starvation until stop is called.
	Follow(pid int) (stop func())
}

type transport struct {
	devices *device.Manager
	host    Host
}

// New returns the transport of rc, uc and ud.
func New(devices *device.Manager, host Host) session.Transport { return transport{devices, host} }

func (t transport) Ready(ctx context.Context, job session.Job) (spec.Route, error) {
	route, err := t.devices.Ready(ctx, job.Spec)
	return route, cmp.Or(t.allowGPU(job.Spec.GPU), err)
}

func (t transport) Plan(ctx context.Context, job session.Job, peer spec.Host) (session.Plan, error) {
	path, binding, err := t.devices.Reach(ctx, job.Spec, peer, device.Asking{Target: job.Target, Scheduled: job.Scheduled})
	plan := session.Plan{Route: path.Route(), Size: job.Spec.MessageSize(path.Link.MTU), Notes: path.Notes}
	if err != nil {
		return plan, err
	}
	plan.Route.RDMACM = usesCM(job.Spec, path.Local)
	agreed, err := negotiate(job.Spec, path)
	if err != nil {
		return plan, err
	}
	b := blueprint{Job: job, Initiator: true, Terms: agreed, Binding: binding, Route: plan.Route}
	b.GPU, err = t.chooseGPU(job.Spec.GPU, binding.From.Device)
	if err != nil {
		return plan, err
	}
	e := b.end()
	plan.Needs = e.needs()
	if job.Spec.Test.Bandwidth() && !job.Spec.RelaxedOrdering.Set && !ibverbs.HasRelaxedOrdering() {
		plan.Notes = append(plan.Notes, "This libibverbs is too old for PCIe relaxed ordering, which some hosts need for their full bandwidth. "+
			"It came with rdma-core 28.")
	}
	plan.Open = func(ctx context.Context) (session.Initiator, error) { return open[session.Initiator](ctx, t, b) }
	return plan, e.checkAdapter()
}

func (t transport) Accept(ctx context.Context, job session.Job, raw json.RawMessage) (session.Acceptance, error) {
	o, err := session.Decode[offer](raw)
	if err != nil {
		return session.Acceptance{}, err
	}
	binding, err := t.devices.Bind(ctx, o.Link.Reverse())
	if err != nil {
		return session.Acceptance{}, err
	}
	b := blueprint{Job: job, Terms: o.terms, Binding: binding, Peer: o.endpoint}
	b.GPU, err = t.chooseGPU(job.Spec.PeerGPU, binding.From.Device)
	if err != nil {
		return session.Acceptance{}, err
	}
	e := b.end()
	if !o.endpoint.valid(e.work.Lanes()) || !o.terms.valid(job.Spec, binding.Port) {
		return session.Acceptance{}, failures.Malformed("offer")
	}
	return session.Acceptance{Needs: e.needs(), Open: func(ctx context.Context) (session.Responder, error) {
		return open[session.Responder](ctx, t, b)
	}}, e.checkAdapter()
}
