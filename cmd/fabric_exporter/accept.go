package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/acceptreport"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

type acceptFlags struct {
	*hostSetFlags
	patterns                                  []string
	duration, minBandwidth, minLoaded, report string
	gpu                                       bool
}

func registerAccept(cmd *kingpin.CmdClause) action {
	f := acceptFlags{hostSetFlags: declareHostSetFlags(cmd)}
	cmd.Flag("pattern", "What to run, separated by commas: pairs, bisection or incast. The last two load switches that other hosts share.").
		Default(string(hostset.Pairs)).StringsVar(&f.patterns)
	cmd.Flag("duration", "How long each bandwidth test runs.").Default("500ms").StringVar(&f.duration)
	cmd.Flag("min-bandwidth", "What each pair must carry, as a rate or as a share of the link's.").Default("80%").StringVar(&f.minBandwidth)
	cmd.Flag("min-loaded-bandwidth", "What each port must carry under bisection and incast.").Default("50%").StringVar(&f.minLoaded)
	cmd.Flag("gpu", "Run the bandwidth tests from the memory of the GPU that is nearest to each adapter. Every host needs allow_gpu.").BoolVar(&f.gpu)
	cmd.Flag("report", "Write the verdict, the heat maps and the inventory to this HTML file.").PlaceHolder("FILE").StringVar(&f.report)
	return func(ctx context.Context, e env) int {
		options, err := f.options()
		if err != nil {
			return e.fail(exitUsage, err)
		}
		options.GPU, options.Stderr, options.Terminal = f.gpu, e.stderr, isTerminal(e.stderr)
		return f.answer(e, hostset.Accepted, func(o hostset.Options, _ uint16) (*hostset.Outcome, error) {
			// A report that cannot be written is found out before the tests, and an earlier one stays until the new one is ready.
			if err := f.touchReport(); err != nil {
				return nil, fmt.Errorf("--report: %w", err)
			}
			options.Options = o
			result := hostset.Accept(ctx, options)
			return result.Outcome, f.writeReport(result)
		})
	}
}

func (f *acceptFlags) options() (o hostset.AcceptOptions, err error) {
	const shortest, longest = 50 * time.Millisecond, 30 * time.Second
	if len(f.hosts) == 0 {
		return o, errNoHosts
	}
	for word := range strings.SplitSeq(strings.Join(f.patterns, ","), ",") {
		p := hostset.Pattern(strings.TrimSpace(word))
		if !slices.Contains(hostset.Patterns(), p) {
			return o, fmt.Errorf("--pattern: %q is unknown: choose from pairs, bisection and incast", p)
		}
		if !slices.Contains(o.Patterns, p) {
			o.Patterns = append(o.Patterns, p)
		}
	}
	o.Duration, err = spec.ParseDuration(f.duration)
	if err != nil {
		return o, fmt.Errorf("--duration: %w", err)
	}
	if o.Duration < shortest || o.Duration > longest {
		return o, fmt.Errorf("--duration: give from %s to %s", shortest, longest)
	}
	o.MinBandwidth, err = spec.ParseRate(f.minBandwidth)
	if err != nil {
		return o, fmt.Errorf("--min-bandwidth: %w", err)
	}
	o.MinLoaded, err = spec.ParseRate(f.minLoaded)
	if err != nil {
		return o, fmt.Errorf("--min-loaded-bandwidth: %w", err)
	}
	return o, nil
}

const reportMode = 0o666

func (f *acceptFlags) touchReport() error {
	if f.report == "" {
		return nil
	}
	file, err := os.OpenFile(f.report, os.O_WRONLY|os.O_CREATE, reportMode)
	if err != nil {
		return err
	}
	return file.Close()
}

func (f *acceptFlags) writeReport(result *hostset.Acceptance) error {
	if f.report == "" {
		return nil
	}
	var page bytes.Buffer
	err := acceptreport.Write(&page, result)
	if err == nil {
		err = os.WriteFile(f.report, page.Bytes(), reportMode)
	}
	if err != nil {
		return fmt.Errorf("--report: %w", err)
	}
	return nil
}
