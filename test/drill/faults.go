package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// suspect is what the rules must blame.
type suspect int

const (
	nobody suspect = iota
	thePort
	theHost
	theRDSAddress
)

// injection breaks something at a guest. Its undo is nil where there is no way back.
type injection func(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error)

// fault is a row of the drill.
type fault struct {
	name    string
	setup   setup
	inject  injection
	suspect suspect
	alerts  []string  // one of them must reach a person, and no other
	witness condition // shows that a fault which raises no alert took place
}

// faults lists the rows. Those with the same setup stand together, and the host that is powered off comes last.
func faults() []fault {
	const rdma = lab.RDMATraffic
	type of = []string
	apart, quick, heavy := setup{controlApart: true}, setup{quick: true}, setup{quick: true, bandwidth: true}
	return []fault{
		{name: "port down, control on that port", inject: injecting(lab.LinkDown()), suspect: thePort, alerts: of{"FabricPortDown"}},
		{name: "all data dropped", inject: injecting(lab.DropRDMA()), suspect: thePort, alerts: of{"FabricPortSilent"}},
		{name: "5% loss each way", inject: injecting(lab.LossOut(rdma, 5), lab.LossIn(rdma, 5)), suspect: thePort, alerts: of{"FabricPortLoss"}},
		{name: "5% loss one way", inject: injecting(lab.LossIn(rdma, 5)), suspect: thePort, alerts: of{"FabricPortLoss"}},
		{name: "MTU black hole", inject: injecting(lab.MTUBlackHole(rdma, 600)), suspect: thePort, alerts: of{"FabricMTUBlackHole"}},
		{name: "one flow dropped", inject: dropFlow, suspect: thePort, alerts: of{"FabricPathsFailing"}},
		{name: "loss at a host that cannot be scraped", inject: unscraped(injecting(lab.LossIn(rdma, 20))), suspect: thePort, alerts: of{"FabricPortLoss"}},
		{name: "daemon restarted", inject: restart, witness: condition{"the daemon has restarted", "changes(process_start_time_seconds[1m]) > 0"}},
		{name: "port down, control on another", setup: apart, inject: injecting(lab.LinkDown()), suspect: thePort, alerts: of{"FabricPortDown"}},
		{name: "address removed", setup: apart, inject: removeAddress, suspect: thePort, alerts: of{"FabricPortNoAddress"}},

		{name: "nothing at all", setup: quick, inject: injecting()},
		{name: "200 ms of added delay", setup: quick, inject: injecting(lab.Delay(rdma, 200*time.Millisecond)), suspect: thePort, alerts: of{"FabricLatencyRegression"}},
		// TCP's keepalive takes the connection down at about the time that its pings are judged.
		{name: "RDS traffic dropped", setup: quick, inject: injecting(lab.DropTCPPort(lab.RDSTCPPort)), suspect: theRDSAddress,
			alerts: of{"FabricRDSProbesFailing", "FabricRDSConnectionDown"}},
		{name: "a job's heavy traffic", setup: quick, inject: job, witness: condition{"the job slows the pings",
			`fabric:port_rtt:median{module="ping"} / fabric:port_rtt:baseline > 1.5 and on (peer, device) fabric:port:loaded`}},
		{name: "daemon killed", setup: quick, inject: kill, alerts: of{"FabricExporterDown"}},
		{name: "adapter lost while the daemon was stopped", setup: quick, inject: loseAdapter, suspect: thePort, alerts: of{"FabricPortVanished"}},
		{name: "rate capped to a third", setup: heavy, inject: injecting(lab.RateCap(rdma, linkRate/3)), suspect: thePort, alerts: of{"FabricBandwidthRegression"}},
		{name: "a job's heavy traffic, beside bandwidth tests", setup: heavy, inject: job, witness: condition{"the job slows the transfers",
			"fabric:port_bandwidth:baseline / fabric:port_bandwidth:median > 1.3 and on (peer, device) fabric:port:loaded"}},

		{name: "host powered off", setup: apart, inject: powerOff, suspect: theHost, alerts: of{"FabricHostUnreachable"}},
	}
}

// scripted runs one script on the guest, and another to undo it.
func scripted(do, undo string) injection {
	return func(ctx context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
		_, err := g.Run(ctx, do)
		return func(ctx context.Context) error {
			_, err := g.Run(ctx, undo)
			return err
		}, err
	}
}

// unscraped also cuts the guest off from Prometheus, whose requests come from QEMU's own address.
func unscraped(fault injection) injection {
	cut := scripted("nft 'add table ip scrapes; add chain ip scrapes in { type filter hook input priority 0; }; add rule ip scrapes in ip saddr 10.0.2.2 drop'",
		"nft delete table ip scrapes")
	return func(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
		rejoin, err := cut(ctx, f, g)
		if err != nil {
			return nil, err
		}
		mend, err := fault(ctx, f, g)
		return func(ctx context.Context) error { return errors.Join(mend(ctx), rejoin(ctx)) }, err
	}
}

func removeAddress(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	address := fmt.Sprint(g.Addr(0), "/24 dev eth0")
	return scripted("ip address delete "+address, "ip address add "+address)(ctx, f, g)
}

// loseAdapter leaves what a reboot would: a new daemon that has never seen the adapter.
func loseAdapter(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	if err := f.daemon(g).Stop(ctx); err != nil {
		return nil, err
	}
	undo, err := scripted("rdma link delete rxe0", "rdma link add rxe0 type rxe netdev eth0")(ctx, f, g)
	return undo, errors.Join(err, f.startDaemon(ctx, g))
}

func injecting(faults ...lab.Fault) injection {
	return func(ctx context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
		var undos []lab.Undo
		for _, fault := range faults {
			undo, err := g.Inject(ctx, 0, fault)
			if err != nil {
				return nil, err
			}
			undos = append(undos, undo)
		}
		return func(ctx context.Context) (err error) {
			for _, undo := range undos {
				err = errors.Join(err, undo(ctx))
			}
			return err
		}, nil
	}
}

// dropFlow drops the first flow of each peer. A daemon's first UD QP receives, and the next ones send.
func dropFlow(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	var numbers []uint32
	for _, peer := range f.lab.Guests() {
		if peer == g {
			continue
		}
		listing, err := peer.Run(ctx, "rdma -j resource show qp type UD")
		if err != nil {
			return nil, err
		}
		type queuePair struct{ Lqpn uint32 }
		var qps []queuePair
		if err := json.Unmarshal([]byte(listing), &qps); err != nil || len(qps) < 3 {
			return nil, fmt.Errorf("no sending QPs of %s in %q", peer.Name(), listing)
		}
		slices.SortFunc(qps, func(a, b queuePair) int { return int(a.Lqpn) - int(b.Lqpn) })
		numbers = append(numbers, qps[1].Lqpn)
	}
	slices.Sort(numbers)
	var drops []lab.Fault
	for _, number := range slices.Compact(numbers) {
		drops = append(drops, lab.DropFlow(lab.SourcePort(number)))
	}
	return injecting(drops...)(ctx, f, g)
}

func kill(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	return func(ctx context.Context) error { return f.startDaemon(ctx, g) }, f.daemon(g).Signal(ctx, syscall.SIGKILL)
}

func restart(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	if err := f.daemon(g).Stop(ctx); err != nil {
		return nil, err
	}
	return func(context.Context) error { return nil }, f.startDaemon(ctx, g)
}

func powerOff(_ context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
	g.PowerOff()
	return nil, nil
}

// job fills the links of a guest and the next one, both ways.
func job(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	const stream = "exec ib_read_bw -F -b -e -s 65536 -t 3 -u 18 -n 100000 "
	guests := f.lab.Guests()
	other := guests[(slices.Index(guests, g)+1)%len(guests)]
	server, err := other.Start(ctx, stream)
	if err != nil {
		return nil, err
	}
	if _, err := other.Run(ctx, `for _ in {1..300}; do [[ $(ss -Hltn sport = 18515) ]] && exit; sleep 0.2; done; exit 1`); err != nil {
		return nil, fmt.Errorf("wait for perftest's server: %w: %s", err, server.Output())
	}
	client, err := g.Start(ctx, stream+other.Name())
	return func(ctx context.Context) error {
		if client.Exited() {
			return fmt.Errorf("the job ended early: %s", client.Output())
		}
		return errors.Join(client.Stop(ctx), server.Stop(ctx))
	}, err
}
