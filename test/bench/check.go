package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/simfleet"
	"github.com/fabric-exporter/fabric_exporter/test/simfleet/callees"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// check times the command against real daemons on the stand-in, and against simulated ones. Both share the machine with it.
func (b *bench) check(ctx context.Context) error {
	fmt.Fprint(b.out, "\n### The check command\n| | Result | Target | |\n|---|---|---|---|\n")
	return errors.Join(b.checkStandIn(ctx), b.checkSimulated(ctx))
}

func (b *bench) checkStandIn(ctx context.Context) error {
	const hosts, rails = 16, 2
	return b.withFabric(standin.Options{RoundTrip: setRoundTrip}, func(fabric *standin.Fabric) (err error) {
		addresses, all := make([]string, hosts), make([]*standin.Host, hosts)
		for i := range addresses {
			if addresses[i], err = freeAddress(); err != nil {
				return err
			}
		}
		// Without peers of their own the daemons have no verdicts, so that a fault takes check both of its bursts.
		for i, address := range addresses {
			all[i] = fabric.AddHost(fmt.Sprintf("gpu%03d", i+1), adapters(rails)...)
			d, err := b.serve(ctx, all[i], address, "")
			if err != nil {
				return err
			}
			defer d.stop()
		}
		b.timeCheck(ctx, "16 stand-in hosts with 2 rails", 5*time.Second, addresses, "none")
		all[3].Port().SetFaults(standin.In, standin.Faults{DropShare: 0.02})
		b.timeCheck(ctx, "the same, with 2% loss at one port", 5*time.Second, addresses, "gpu004")
		return nil
	})
}

func (b *bench) checkSimulated(ctx context.Context) error {
	sim := simfleet.New(simfleet.Options{Hosts: 1000, Rails: 8, Background: simfleet.Background})
	sim.Run(5 * time.Second)
	sim.Port(500, 3).Fault.In = 0.02
	daemons, err := callees.New(sim).Serve()
	if err != nil {
		return err
	}
	defer daemons.Close()
	b.timeCheck(ctx, "1,000 simulated hosts with 8 rails, and 2% loss at one port", 10*time.Second, daemons.Addresses, "gpu500")
	return nil
}

func (b *bench) timeCheck(ctx context.Context, name string, within time.Duration, addresses []string, drain string) {
	const runs = 10
	var took []float64
	right := 0
	for range runs {
		start := time.Now()
		output, _ := exec.CommandContext(ctx, b.program, append([]string{"check", "--config.file=/dev/null"}, addresses...)...).Output()
		took = append(took, time.Since(start).Seconds())
		if strings.HasSuffix(string(output), "\nDrain: "+drain+"\n") && !strings.Contains(string(output), "Not judged") {
			right++
		}
	}
	b.verdictRow(ctx, name, within.String(), slices.Max(took) < within.Seconds() && right == runs,
		"median %.1f s, longest %.1f s; %d of %d answers right", median(took), slices.Max(took), right, runs)
}
