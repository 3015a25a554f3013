// Command demo boots a small RDMA fabric under QEMU, runs fabric_exporter on it with Prometheus, shows real
// results, and has a broken link between routers named. On a terminal it then stays up, and offers to break and mend a link.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

const exitInterrupted = 130

func main() { os.Exit(exitCode()) }

func exitCode() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a reader that has gone must not skip the clean-up

	var keyboard io.Reader
	if term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd())) {
		keyboard = os.Stdin
	}
	switch err := run(ctx, keyboard, os.Stdout); {
	case err == nil: // Ctrl-C is a proper end once the tour is over
		return 0
	case ctx.Err() != nil:
		return exitInterrupted
	default:
		fmt.Fprintln(os.Stderr, "demo:", err)
		return 1
	}
}

// run leaves nothing behind. Without a keyboard it ends after the tour.
func run(ctx context.Context, keyboard io.Reader, out io.Writer) (err error) {
	d := &demo{out: out}
	defer func() { err = errors.Join(err, d.close()) }()
	if err := d.start(ctx); err != nil {
		return err
	}
	if err := d.tour(ctx); err != nil {
		return err
	}
	if keyboard == nil {
		d.say("\nEvery probe passed. On a terminal, the demo stays up and lets you break a link.")
		return nil
	}
	return d.play(ctx, keyboard)
}
