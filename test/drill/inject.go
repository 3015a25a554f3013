package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// injection breaks something at a guest.
type injection func(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error)

func nothingToUndo(context.Context) error { return nil }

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
	return nothingToUndo, f.restartDaemon(ctx, g)
}

func powerOff(_ context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
	g.PowerOff()
	return nothingToUndo, nil
}

// job fills the links of a guest and the next one, both ways.
func job(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	const stream = "exec ib_read_bw -F -b -e -s 65536 -t 3 -u 18 -n 100000 "
	other := f.after(g)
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

// passing injects a fault for a while, some times over. It returns after the last.
func passing(fault lab.Fault, times int, length time.Duration) injection {
	// The daemon takes about 15 s to be sure that a burst is over.
	const between = 25 * time.Second
	return func(ctx context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
		for i := range times {
			if i > 0 {
				time.Sleep(between)
			}
			undo, err := g.Inject(ctx, 0, fault)
			if err != nil {
				return nil, err
			}
			time.Sleep(length)
			if err := undo(ctx); err != nil {
				return nil, err
			}
		}
		return nothingToUndo, nil
	}
}

// lightLoss restarts the daemons with its repair. With so few pings they would need 5 minutes to be sure of it.
func lightLoss(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	mend, err := g.Inject(ctx, 0, lab.LossIn(lab.RDMATraffic, 0.3))
	return func(ctx context.Context) error { return errors.Join(mend(ctx), f.lab.Each(ctx, f.restartDaemon)) }, err
}

// lossInMaintenance has the port lose pings on the eighth day of a maintenance.
func lossInMaintenance(ctx context.Context, _ *fleet, g *lab.Guest) (lab.Undo, error) {
	const day = 24 * time.Hour
	file := fmt.Sprintf(`{"version": 1, "since": %q, "until": %q}`, time.Now().Add(-8*day).Format(time.RFC3339), time.Now().Add(day).Format(time.RFC3339))
	if _, err := g.Run(ctx, fmt.Sprintf("mkdir -p %s && echo '%s' >%s", path.Dir(maintenance.DefaultFile), file, maintenance.DefaultFile)); err != nil {
		return nil, err
	}
	mend, err := g.Inject(ctx, 0, lab.LossIn(lab.RDMATraffic, 20))
	return func(ctx context.Context) error {
		if err := mend(ctx); err != nil {
			return err
		}
		// The new maintenance covers the minute for which the rules hold on to a fault.
		_, err := g.Run(ctx, "rm "+maintenance.DefaultFile+" && fabric_exporter maintenance --for 2m")
		return err
	}, err
}

func buildDeaf(ctx context.Context) (string, error) {
	return product.Build(ctx, product.Options{Package: "./test/e2e/verdictlab/deaf", NoCgo: true})
}

// stopReader binds an RDS socket that is never read, and has the next guest fill it.
func stopReader(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	reader, err := g.Start(ctx, fmt.Sprintf("exec deaf %s:4000", g.Addr(0)))
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(time.Minute); !strings.HasPrefix(reader.Output(), "bound"); time.Sleep(poll) {
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("the reader did not bind: %s", reader.Output())
		}
	}
	sender := f.after(g)
	_, err = sender.Run(ctx, fmt.Sprintf("deaf %s:4001 %s:4000", sender.Addr(0), g.Addr(0)))
	return reader.Stop, err
}

func (f *fleet) after(g *lab.Guest) *lab.Guest {
	guests := f.lab.Guests()
	return guests[(slices.Index(guests, g)+1)%len(guests)]
}

func downgrade(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	if err := f.daemon(g).Stop(ctx); err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return f.restartDaemon(ctx, g) }, f.startProgram(ctx, g, "fabric_exporter-"+product.FirstReleaseCommit)
}

func expectTwoPorts(ctx context.Context, f *fleet, g *lab.Guest) (lab.Undo, error) {
	reload := func(ctx context.Context, more string) error {
		if err := g.WriteFile(ctx, configFile, []byte(f.setup.config()+more), 0o644); err != nil {
			return err
		}
		return f.daemon(g).Signal(ctx, syscall.SIGHUP)
	}
	return func(ctx context.Context) error { return reload(ctx, "") }, reload(ctx, "expect: {ports: 2}\n")
}
