// Command lab boots a lab, runs commands in its guests, and cleans up.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const usage = `Usage: go run ./test/lab/cmd/lab [flags] [SCRIPT]

Boots a lab and reads lines from the file SCRIPT, or else from standard input:

  a: ibv_devices        runs on guest a
  all: uname -r         runs on each guest in turn
  b: ib_read_lat -F &   goes on in the background; its output is printed at the end

The lab closes when the input ends. The exit code is that of the last command that failed.

`

// The exit codes of the command's own.
const (
	exitUsage       = 2
	exitLab         = 125
	exitInterrupted = 130
)

func main() { os.Exit(run()) }

func run() int {
	var opts lab.Options
	var files []string
	flag.IntVar(&opts.Hosts, "hosts", 2, "number of guests, 2 to 4")
	flag.IntVar(&opts.Rails, "rails", 1, "number of rails, 1 or 2")
	flag.IntVar(&opts.CPUs, "cpus", 1, "cores of each guest")
	flag.StringVar((*string)(&opts.RDS), "rds", "rdma", "RDS transport: rdma, tcp, both or none")
	flag.StringVar((*string)(&opts.Kernel), "kernel", "6.12", "kernel series: 6.12 or 6.1")
	flag.BoolVar(&opts.Systemd, "systemd", false, "boot with systemd")
	flag.Func("put", "copy a `file` into /usr/local/bin of every guest (repeatable)", func(file string) error {
		files = append(files, file)
		_, err := os.Stat(file)
		return err
	})
	flag.Usage = func() {
		fmt.Fprint(os.Stderr, usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 1 {
		flag.Usage()
		return exitUsage
	}
	input := os.Stdin
	if flag.NArg() == 1 {
		var err error
		if input, err = os.Open(flag.Arg(0)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return exitUsage
		}
		defer input.Close()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	code, err := serve(ctx, opts, files, input)
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case err != nil:
		fmt.Fprintln(os.Stderr, err)
		return exitLab
	}
	return code
}

func serve(ctx context.Context, opts lab.Options, files []string, input io.Reader) (int, error) {
	l, err := lab.Start(ctx, opts)
	if err != nil {
		return 0, err
	}
	defer l.Close()
	for _, file := range files {
		if err := l.Put(ctx, file); err != nil {
			return 0, err
		}
	}
	for _, g := range l.Guests() {
		fmt.Fprintf(os.Stderr, "lab: guest %s is %s; its port %d is %s\n", g.Name(), g.Addr(0), lab.ExporterPort, g.URL())
	}

	// A read of standard input cannot be cancelled, so it has a goroutine that ends with the process.
	lines, scanner := make(chan string), bufio.NewScanner(input)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			lines <- strings.TrimSpace(scanner.Text())
		}
	}()
	s := session{lab: l}
	defer s.printBackground()
	for {
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case line, ok := <-lines:
			if !ok {
				return s.code, scanner.Err()
			}
			if line != "" && !strings.HasPrefix(line, "#") {
				s.runLine(ctx, line)
			}
		}
	}
}

type session struct {
	lab        *lab.Lab
	code       int
	background []job
}

type job struct {
	title   string
	process *lab.Process
}

func (s *session) runLine(ctx context.Context, line string) {
	name, script, found := strings.Cut(line, ":")
	guests := s.lab.Guests()
	if g := s.lab.Guest(name); found && g != nil {
		guests = []*lab.Guest{g}
	} else if !found || name != "all" {
		fmt.Fprintf(os.Stderr, "lab: %q: begin the line with all: or a guest's name, a: to %s:\n", line, guests[len(guests)-1].Name())
		s.code = exitUsage
		return
	}
	for _, g := range guests {
		err := s.runOn(ctx, g, strings.TrimSpace(script))
		if code := lab.ExitCode(err); code > 0 {
			fmt.Fprintf(os.Stderr, "lab: exit code %d\n", code)
			s.code = code
		} else if err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
			s.code = exitLab
		}
	}
}

func (s *session) runOn(ctx context.Context, g *lab.Guest, script string) error {
	title := g.Name() + ": " + script
	fmt.Fprintln(os.Stderr, "+", title)
	if script, ok := strings.CutSuffix(script, "&"); ok {
		p, err := g.Start(ctx, script)
		if err == nil {
			s.background = append(s.background, job{title, p})
		}
		return err
	}
	output, err := g.Run(ctx, script)
	fmt.Print(output)
	return err
}

func (s *session) printBackground() {
	for _, j := range s.background {
		if output := j.process.Output(); output != "" {
			fmt.Fprintln(os.Stderr, "+ output of", j.title)
			fmt.Print(output)
		}
	}
}
