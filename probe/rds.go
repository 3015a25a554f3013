package probe

import (
	"context"
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/ping/rdsping"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/rdspath"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/transport/rds"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// addRDS adds what runs over RDS to a.env.Transports and a.pingers.
func (a *Agent) addRDS() {
	host := rdspath.New(rdssock.Linux{})
	a.rdsAddresses = host.Advertised
	a.env.Transports[spec.RDSSocket] = rds.Transport{Host: host}
	watchPort := func(ctx context.Context, local netip.Addr) func() admit.Calm {
		port, _ := a.env.Machine.PortFor(ctx, session.Needs{Addr: local})
		return func() admit.Calm { return a.env.Limiter.Calm(port) }
	}
	a.pingers[spec.RDSSocket] = rdsPinger{a, &rdsping.Pinger{Host: host, Stalls: a.env.Stalls, WatchPort: watchPort}}
}

// rdsPinger finds the peers of RDS pings, which need no exporter there.
type rdsPinger struct {
	agent *Agent
	*rdsping.Pinger
}

// describeWait is the most that a ping waits to learn a peer's RDS addresses.
const describeWait = 2 * time.Second

func (p rdsPinger) Burst(ctx context.Context, r session.Request, result *spec.Result) error {
	if err := p.Host.Ready(r.Spec); err != nil {
		return err
	}
	peer, name, err := p.find(ctx, r, min(describeWait, (result.Timeout-r.Spec.Duration.Value)/4))
	if err != nil {
		return err
	}
	if result.Peer = name; name == "" && !r.Spec.PeerAddress.Set {
		result.Notes = append(result.Notes, "No exporter on the target listed its RDS addresses, so the pings went to the target's own address.")
	}
	iterations, duration := session.Bounds(r.Spec, p.agent.env.Limiter.Limits())
	p.Pinger.Burst(ctx, result, peer, iterations, duration)
	return nil
}

func (p rdsPinger) Keep(ctx context.Context, r session.Request, interval time.Duration, report func(spec.Result)) {
	find := func(ctx context.Context) (rdspath.Peer, string, error) { return p.find(ctx, r, describeWait) }
	p.Continue(ctx, spec.Result{Spec: r.Spec, Target: r.Target}, find, interval, report)
}

func (p rdsPinger) Close() { p.Host.Close() }

// find returns the addresses of the peer's that may be pinged, and its name if its exporter answers.
func (p rdsPinger) find(ctx context.Context, r session.Request, wait time.Duration) (rdspath.Peer, string, error) {
	ctx, done := context.WithCancel(ctx) // the reply stops counting against the agent's memory
	defer done()
	peer, err := p.agent.client.Resolve(ctx, r.Target)
	if err != nil {
		return rdspath.Peer{}, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	host, err := p.agent.env.Describe(ctx, peer)
	if err != nil {
		r.Logger.Debug("No exporter on the peer lists its RDS addresses", "err", err)
	}
	return rdspath.Peer{Advertised: host.RDSAddresses, Target: peer.Addrs}, host.Name, p.agent.env.CheckPeerAddress(r.Spec, peer, host)
}
