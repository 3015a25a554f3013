package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// figure is a value of --output.
type figure string

const (
	onlyBandwidth   figure = "bandwidth"
	onlyMessageRate figure = "message_rate"
	onlyLatency     figure = "latency"
)

// perftestStyle holds perftest's flags that shape its output.
type perftestStyle struct {
	only                        figure
	gigabits, cpu, noPeak, json bool
	jsonFile                    string
}

func (s perftestStyle) check(kind spec.Spec) error {
	switch test := kind.Test; {
	case !test.Bandwidth() && !test.Latency():
		return fmt.Errorf("perftest has no output for %s: choose a latency or bandwidth test", test)
	case s.only != "" && (s.only == onlyLatency) != test.Latency():
		return fmt.Errorf("--output: %s does not measure %s", test, s.only)
	}
	return nil
}

// withPerftestDefaults runs what perftest would, since scripts find their row by its size or its iterations.
func (c *Command) withPerftestDefaults(s, defaults spec.Spec) spec.Spec {
	kind, err := s.Resolve(defaults)
	if err != nil {
		return s // the plan reports it
	}
	if kind.Test.Latency() && kind.Test != spec.AtomicLat && !s.Size.Set && !c.allSizes && c.sizes == "" {
		s.Size = spec.Some[spec.Size](2)
	}
	if s.Duration.Set && !s.Iterations.Set {
		return s
	}
	each := 1000
	if kind.Test == spec.WriteBW {
		each = 5000
	}
	s.Iterations = spec.Some(min(s.Iterations.Or(each)*kind.QPs.Or(1), math.MaxInt32)) // perftest counts for each QP
	return s
}

// perftestPrinter writes what perftest's client does. All else goes to remarks, where no script looks.
type perftestPrinter struct {
	perftestStyle
	histogram bool
	out       *bufio.Writer
	remarks   io.Writer

	headed string // the probes that the last heading was for
	last   *row   // with figures
}

var perftestRule = strings.Repeat("-", 87) + "\n"

func (*perftestPrinter) second(probe.Request, spec.Progress, bool) {}

func (p *perftestPrinter) add(r row) {
	if columns := p.columns(r); columns != nil {
		p.last = &r
		p.print(r, columns)
		_ = p.out.Flush() // it keeps the error for finish
	}
	for _, remark := range r.remarks() {
		fmt.Fprintf(p.remarks, "fabric_exporter: %s: %s\n", describe(r.Target, r.Spec), remark)
	}
}

func (p *perftestPrinter) print(r row, columns []perftestColumn) {
	if p.only != "" {
		for _, c := range columns {
			if c.figure == p.only {
				fmt.Fprintf(p.out, "%f\n", c.value)
			}
		}
		return
	}
	of := r.Target.String() + " " + localPort(r.Result).String()
	fresh := of != p.headed
	if fresh {
		p.closeTable()
		p.headed = of
		p.printSettings(r)
	}
	if p.histogram {
		fmt.Fprintln(p.out, "#, usec")
		for i, usec := range latencies(r) {
			fmt.Fprintf(p.out, "%d, %.6g\n", i+1, usec)
		}
		fmt.Fprint(p.out, perftestRule)
	}
	var titles, values strings.Builder
	for _, c := range columns {
		width := len(c.title) + 3
		fmt.Fprintf(&titles, " %-*s", width, c.title)
		fmt.Fprintf(&values, " %-*.*f", width, c.decimals, c.value)
	}
	if fresh || p.histogram {
		fmt.Fprintln(p.out, strings.TrimRight(titles.String(), " "))
	}
	fmt.Fprintln(p.out, strings.TrimRight(values.String(), " "))
}

func (p *perftestPrinter) closeTable() {
	if p.headed != "" {
		fmt.Fprint(p.out, perftestRule)
	}
}

func (p *perftestPrinter) printSettings(r row) {
	fmt.Fprintf(p.out, "%s%20s%s\n", perftestRule, "", perftestTitle(r.Spec))
	for _, s := range perftestSettings(r) {
		fmt.Fprintf(p.out, " %-16s: %s%s\n", s.name, s.value, s.unit)
	}
	fmt.Fprint(p.out, perftestRule)
}

func (p *perftestPrinter) finish([]series) error {
	p.closeTable()
	err := p.out.Flush()
	if p.json && p.last != nil {
		err = errors.Join(err, p.writeJSON(*p.last))
	}
	if err != nil {
		return fmt.Errorf("write the results: %w", err)
	}
	return nil
}

// writeJSON keeps only the last row, as perftest does.
func (p *perftestPrinter) writeJSON(r row) error {
	quote := func(text string) json.RawMessage {
		quoted, _ := json.Marshal(text) // a string never fails
		return quoted
	}
	var file struct {
		Info    map[string]json.RawMessage `json:"test_info"`
		Results map[string]json.Number     `json:"results"`
	}
	file.Info = map[string]json.RawMessage{"test": quote(strings.ReplaceAll(perftestTitle(r.Spec), " ", "_"))}
	for _, s := range perftestSettings(r) {
		value := json.RawMessage(s.value)
		if !s.numeric {
			value = quote(s.value)
		}
		file.Info[strings.ReplaceAll(s.name, " ", "_")] = value
	}
	file.Results = map[string]json.Number{}
	for _, c := range p.columns(r) {
		file.Results[c.key] = json.Number(fmt.Sprintf("%.*f", c.decimals, c.value))
	}
	text, err := json.MarshalIndent(file, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(cmp.Or(p.jsonFile, "perftest_out.json"), append(text, '\n'), 0o644)
}
