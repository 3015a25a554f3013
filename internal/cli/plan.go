package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// plan is a command line that has been checked as a whole, before any traffic.
type plan struct {
	targets []spec.Target
	steps   []step // one, or one for each size of a sweep
	expect  expectations
	trace   bool
	format  format
	// loopback says that there is no target, and the test runs within this host.
	loopback bool
}

// kind returns the options that all steps share.
func (p plan) kind() spec.Spec { return p.steps[0].spec }

func (p plan) everyPort() bool { return p.kind().Device.Value == allDevices }

func (c *Command) plan(ctx context.Context, env Env) (p plan, err error) {
	cfg := env.Config
	p.targets, err = hostlist.Arguments(c.targets)
	if err != nil {
		return plan{}, err
	}
	p.format, err = c.chosenFormat()
	if err != nil {
		return plan{}, err
	}
	asked, err := spec.Parse(c.values)
	if err != nil {
		return plan{}, asFlag(err)
	}
	if c.module != "" {
		module, err := cfg.Module(c.module)
		if err != nil {
			return plan{}, fmt.Errorf("--module: %w", err)
		}
		asked = asked.Over(module)
	}
	p.loopback = len(c.targets) == 0
	if p.loopback && !asked.OnGPU() {
		return plan{}, errors.New("required argument 'target' not provided: name a peer, whose exporter is the server (see --help)")
	}
	if asked, err = c.fromSource(ctx, env, asked); err != nil {
		return plan{}, err
	}
	if p.format == formatPerftest {
		asked = c.withPerftestDefaults(asked, cfg.Defaults)
	}
	if c.trace {
		p.trace, asked = true, forTracing(asked)
	}
	if p.steps, err = c.steps(asked, cfg.Defaults); err != nil {
		return plan{}, err
	}
	if p.expect, err = c.expectations(p.kind()); err != nil {
		return plan{}, err
	}
	return p, cmp.Or(c.checkTrace(p), c.checkOutput(p))
}

func (c *Command) expectations(kind spec.Spec) (e expectations, err error) {
	if c.expectRails != "" {
		if e.rails, err = strconv.Atoi(c.expectRails); err != nil || e.rails < 1 {
			return e, fmt.Errorf("--expect-rails: %q is not a whole number from 1", c.expectRails)
		}
	}
	if c.expectRate == "" {
		return e, nil
	}
	switch e.rate, err = spec.ParseRate(c.expectRate); {
	case err != nil:
		return e, fmt.Errorf("--expect-rate: %w", err)
	case e.rate.Share > 0:
		return e, errors.New("--expect-rate: give the link's own rate, such as 400Gbit/s. For a share of it, use --min-bandwidth")
	case !kind.Transport.IsVerbs():
		return e, fmt.Errorf("--expect-rate: a probe over %s does not choose its ports: use rc, uc or ud", kind.Transport)
	}
	return e, nil
}

func (c *Command) checkOutput(p plan) error {
	switch kind := p.kind(); {
	case c.histogram && (p.format == formatJSON || p.format == formatProm):
		return errors.New("--histogram is part of the table, and does not go with --json or --prom")
	case c.histogram && kind.Test.Bandwidth():
		return fmt.Errorf("--histogram: %s measures no round trips: choose a latency test, stress or ping", kind.Test)
	case p.format == formatPerftest:
		return c.perftest.check(kind)
	}
	return nil
}

// asFlag names an option in an error as the command line spells it.
func asFlag(err error) error {
	if e, ok := errors.AsType[*spec.OptionError](err); ok && !e.Unknown {
		return fmt.Errorf("--%s: %s", strings.ReplaceAll(e.Option, "_", "-"), e.Problem)
	}
	return err
}
