// Command drill breaks the lab in each way that the alerts claim to explain, and prints what they said.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

func main() {
	seed := flag.Uint64("seed", rand.Uint64N(1e6), "chooses the port of each fault")
	only := flag.String("only", "", "run only the faults whose names match this regular expression")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "drill: unexpected argument %q: choose faults with -only\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *seed, *only, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "drill:", err)
		os.Exit(1)
	}
}

func choose(pattern string) ([]fault, error) {
	match, err := regexp.Compile("(?i)" + pattern)
	if err != nil {
		return nil, fmt.Errorf("-only: %w", err)
	}
	var names []string
	chosen := slices.DeleteFunc(faults(), func(f fault) bool {
		names = append(names, f.name)
		return !match.MatchString(f.name)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-only %q matches none of %q", pattern, names)
	}
	return chosen, nil
}

func run(ctx context.Context, seed uint64, only string, out, log io.Writer) (err error) {
	chosen, err := choose(only)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Seed %d\n", seed)
	f, err := startFleet(ctx, chosen[0].setup, []profile{full, lean}, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.close()) }()

	d := &drill{fleet: f, seed: seed, audited: time.Now()}
	err = d.play(ctx, chosen)
	printTable(out, d.outcomes())
	for _, o := range d.outcomes() {
		for _, problem := range o.problems {
			err = errors.Join(err, fmt.Errorf("%s, %s: %s", o.fault, o.profile, problem))
		}
	}
	return errors.Join(err, f.stopMonitors(ctx))
}
