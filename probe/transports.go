package probe

import (
	"context"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/ofi"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/tcp"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// pinger pings over one transport.
type pinger interface {
	// Burst sends a few pings, and fills the result in.
	Burst(ctx context.Context, r session.Request, result *spec.Result) error
	// Keep pings until ctx ends.
	Keep(ctx context.Context, r session.Request, interval time.Duration, report func(spec.Result))
	// Reconfigured tells it that allow, or the listed peers, have changed.
	Reconfigured()
	Close()
}

// addTransports gives each of [spec.Transports] what runs its sessions and, where it has them, its pings.
func (a *Agent) addTransports() {
	a.env.Transports[spec.TCP] = tcp.New()
	a.ofi = ofi.New(machine{a})
	a.env.Transports[spec.OFI] = a.ofi
	a.addVerbs()
	a.addRDS()
}
