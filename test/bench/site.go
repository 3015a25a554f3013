package main

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// shell runs a script on one host, and returns all that it printed.
type shell func(ctx context.Context, script string) (string, error)

// site is two hosts, with our daemon on the far one.
type site struct {
	near, far shell
	// probe is our command up to its options, and perftestFlags what every perftest command needs here.
	probe, perftestFlags string
	// address is how the near host reaches the far one's other tools.
	address string
	// preload comes before perftest's commands.
	preload [2]string
}

func local(ctx context.Context, script string) (string, error) {
	output, err := exec.CommandContext(ctx, "bash", "-c", script).CombinedOutput()
	return string(output), err
}

func (s site) ours(ctx context.Context, flags string) (rig.Result, error) {
	output, err := s.near(ctx, "exec "+s.probe+" --json "+flags)
	results, errParse := rig.ParseResults(output)
	if err != nil || errParse != nil || !results[0].Success {
		return rig.Result{}, fmt.Errorf("probe %s: %s", flags, output)
	}
	return results[0], nil
}

// both starts a server, waits until it listens on a TCP port, and returns what its client printed.
func (s site) both(ctx context.Context, port int, server, client string) (output string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	run := func(on shell, script string) (string, error) {
		output, err := on(ctx, script)
		if err != nil {
			err = fmt.Errorf("%s: %w\n%s", script, err, output)
		}
		return output, err
	}
	group.Go(func() error { _, err := run(s.far, server); return err })
	group.Go(func() error {
		_, err := run(s.far, fmt.Sprintf(`for i in $(seq 600); do grep -qs ':%04X 0*:0000 0A' /proc/net/tcp /proc/net/tcp6 && exit; sleep 0.05; done; exit 1`, port))
		if err == nil {
			output, err = run(s.near, client)
		}
		return err
	})
	err = group.Wait()
	return output, err
}

// perftestRow is the numbers of perftest's result line.
type perftestRow []float64

// roundTrip is in seconds. perftest gives microseconds, and halves them for sends and writes.
func (p perftestRow) roundTrip(command string, column int) float64 {
	if strings.HasPrefix(command, "ib_send") || strings.HasPrefix(command, "ib_write") {
		return 2e-6 * p[column]
	}
	return 1e-6 * p[column]
}

// Columns of perftestRow.
const (
	medianColumn = 4
	p99Column    = 7
	// With few bytes the bandwidth's two decimals say little, so it is taken from the rate.
	sizeColumn = 0
	rateColumn = 4
)

func (p perftestRow) messagesPerSecond() float64 { return p[rateColumn] * 1e6 }

func (p perftestRow) bytesPerSecond() float64 { return p[sizeColumn] * p.messagesPerSecond() }

const perftestPort = 18515

// perftestScripts gives the commands of the two ends. flags holds more for the near end, and then for the far one.
func (s site) perftestScripts(command string, flags [2]string) (server, client string) {
	line := func(end int) string {
		return fmt.Sprintf("%s %s -F %s %s", s.preload[end], command, s.perftestFlags, flags[end])
	}
	return "exec env " + line(1), "exec env " + line(0) + " " + s.address
}

func (s site) perftest(ctx context.Context, command string, flags [2]string) (perftestRow, error) {
	server, client := s.perftestScripts(command, flags)
	output, err := s.both(ctx, perftestPort, server, client)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(output) {
		var numbers perftestRow
		for word := range strings.FieldsSeq(line) {
			if number, err := strconv.ParseFloat(word, 64); err == nil {
				numbers = append(numbers, number)
			}
		}
		if len(numbers) > rateColumn {
			return numbers, nil
		}
	}
	return nil, fmt.Errorf("%s printed no result:\n%s", command, output)
}
