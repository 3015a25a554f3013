package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/collector/result"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// printer is one format of output. Its methods are called one at a time.
type printer interface {
	// second takes one second of a stress test that is running.
	second(r probe.Request, p spec.Progress, first bool)
	// add takes a row as soon as it is known.
	add(row)
	// finish takes all rows again, and reports whether everything was written.
	finish([]series) error
}

// format is a value of --format.
type format string

const (
	formatTable    format = "table"
	formatJSON     format = "json"
	formatProm     format = "prom"
	formatPerftest format = "perftest"
)

// chosenFormat fails where the flags ask for two.
func (c *Command) chosenFormat() (format, error) {
	chosen, by := c.format, "--format "+string(c.format)
	for _, implied := range []struct {
		given bool
		flag  string
		format
	}{
		{c.json, "--json", formatJSON}, {c.prom, "--prom", formatProm},
		{c.perftest.only != "", "--output", formatPerftest}, {c.perftest.json, "--out_json", formatPerftest},
	} {
		if implied.given && chosen != "" && chosen != implied.format {
			return "", fmt.Errorf("choose one of %s and %s", by, implied.flag)
		}
		if implied.given {
			chosen, by = implied.format, implied.flag
		}
	}
	return cmp.Or(chosen, formatTable), nil
}

func (c *Command) printer(f format, env Env) printer {
	switch f {
	case formatJSON:
		return &jsonPrinter{encoder: json.NewEncoder(env.Stdout)}
	case formatProm:
		return promPrinter{w: env.Stdout}
	case formatPerftest:
		return &perftestPrinter{perftestStyle: c.perftest, histogram: c.histogram, out: bufio.NewWriter(env.Stdout), remarks: env.Stderr}
	}
	return &tablePrinter{w: env.Stdout, histogram: c.histogram}
}

// jsonPrinter writes a line for each row as it comes, so that a script can follow a long run.
type jsonPrinter struct {
	encoder *json.Encoder
	err     error
}

type checkJSON struct {
	Check     check          `json:"check"`
	Target    string         `json:"target"`
	Success   bool           `json:"success"`
	Fault     bool           `json:"fabric_fault"`
	Test      spec.Test      `json:"test"`
	Transport spec.Transport `json:"transport"`
	*spec.Failure
}

func (*jsonPrinter) second(probe.Request, spec.Progress, bool) {}

func (p *jsonPrinter) add(r row) {
	var err error
	if r.check != "" {
		err = p.encoder.Encode(checkJSON{r.check, r.Target.String(), false, r.FabricFault(), r.Spec.Test, r.Spec.Transport, r.Failure})
	} else {
		// A probe that failed early must still say which of many it was.
		port := localPort(r.Result)
		r.Size, r.Route.Device, r.Route.Port = r.size(), port.Device, port.Number
		err = p.encodeResult(r)
	}
	if err != nil {
		p.err = fmt.Errorf("write a result: %w", err)
	}
}

// encodeResult adds a row's traces to its result's object, as its last key.
func (p *jsonPrinter) encodeResult(r row) error {
	if r.legs == nil {
		return p.encoder.Encode(r.Result)
	}
	object, errResult := json.Marshal(r.Result)
	traces, errTraces := json.Marshal(r.legs)
	if err := errors.Join(errResult, errTraces); err != nil {
		return err
	}
	return p.encoder.Encode(json.RawMessage(fmt.Appendf(object[:len(object)-1], `,"traces":%s}`, traces)))
}

func (p *jsonPrinter) finish([]series) error { return p.err }

// promPrinter writes the metrics of /probe, with labels that keep the results apart.
type promPrinter struct{ w io.Writer }

func (promPrinter) second(probe.Request, spec.Progress, bool) {}

func (promPrinter) add(row) {}

func (p promPrinter) finish(all []series) error {
	var collectors []prometheus.Collector
	for _, r := range slices.Concat(all...) {
		// Only what was asked for goes in, so that a series keeps its labels when its probe fails.
		labels := prometheus.Labels{
			"target": r.Target.String(), "test": string(r.Spec.Test), "transport": string(r.Spec.Transport),
			"device": r.Spec.Device.Value, "check": string(r.check),
		}
		if r.Spec.Port.Set {
			labels["port"] = strconv.Itoa(r.Spec.Port.Value)
		}
		if r.Spec.TOS.Set {
			labels["tos"] = strconv.Itoa(r.Spec.TOS.Value)
		}
		if r.Spec.Size.Set {
			labels["size"] = strconv.FormatInt(int64(r.Spec.Size.Value), 10)
		}
		collectors = append(collectors, result.New(r.Result, labels))
	}
	return result.WriteText(p.w, collectors...)
}

// progress is one line on a terminal, which is written over.
type progress struct {
	w           io.Writer
	on, shown   bool
	done, total int
	current     string
}

func (p *progress) draw() {
	// A line that wraps could not be erased.
	const width = 72
	if p.on {
		fmt.Fprintf(p.w, "%.*s", width, fmt.Sprintf("[%d/%d] %s", p.done, p.total, p.current))
		p.shown = true
	}
}

func (p *progress) clear() {
	if p.shown {
		fmt.Fprint(p.w, "\r\x1b[K")
		p.shown = false
	}
}
