// Bench runs fabric_exporter and the tools that it replaces in alternation, on the same device and
// settings, and prints each ratio with its spread. It exits 1 when a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// bench is one invocation.
type bench struct {
	fleetSize int
	profile   string
	picture   string
	*table
	program string // the product
	scratch string
	yield   bool
	seeds   int
	// Of the comparison between real hosts:
	peer, remoteShell, device string
}

var parts = map[string]func(*bench, context.Context) error{
	"standin":  (*bench).onStandIn,
	"cost":     (*bench).cost,
	"lab":      (*bench).inLab,
	"rules":    (*bench).rules,
	"verdicts": (*bench).verdicts,
	"links":    (*bench).links,
	"fleet":    (*bench).fleet,
	"check":    (*bench).check,
	"hosts":    (*bench).betweenHosts,
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	b := &bench{table: &table{out: os.Stdout}}
	flag.IntVar(&b.pairs, "pairs", 20, "alternating runs of each comparison")
	flag.IntVar(&b.seeds, "seeds", 100, "for verdicts and links: the seeds of each trial")
	flag.IntVar(&b.fleetSize, "hosts", 10_000, "for rules, links and fleet: the simulated hosts")
	flag.StringVar(&b.profile, "profile", "lean", "for rules: lean or full")
	only := flag.String("only", "", "run only the rows that match this regular expression")
	flag.StringVar(&b.picture, "picture", "", "for fleet: a file to write a screenshot to")
	flag.BoolVar(&b.yield, "yield", false, "for lab: have both tools give way to the emulated network")
	flag.StringVar(&b.peer, "peer", "", "for hosts: the other host, where the daemon runs and perftest is installed")
	flag.StringVar(&b.remoteShell, "rsh", "ssh", "for hosts: how to run a command there")
	flag.StringVar(&b.device, "device", "", "for hosts: the RDMA device at both ends")
	flag.StringVar(&b.program, "program", "", "the fabric_exporter to measure (default: build it)")
	flag.Parse()
	var err error
	if b.only, err = regexp.Compile(*only); err != nil {
		return err
	}
	if flag.NArg() == 0 || b.pairs < 1 || b.seeds < 1 || slices.ContainsFunc(flag.Args(), func(name string) bool { return parts[name] == nil }) {
		return fmt.Errorf("name one or more of %v, after any flags", slices.Sorted(maps.Keys(parts)))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.program == "" {
		if b.program, err = product.Build(ctx, product.Options{}); err != nil {
			return err
		}
	}
	if b.scratch, err = os.MkdirTemp("", "fabric-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	for _, name := range flag.Args() {
		if err := parts[name](b, ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if b.missed {
		return errors.New("a target was missed")
	}
	return nil
}
