// Package cli is `fabric_exporter probe`: it reads the command line, runs the probes, and prints
// what came of them for people, for scripts and for node_exporter's textfile collector.
package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const commandName = "probe"

// allDevices, as the value of --device, stands for every port of this host.
const allDevices = "all"

// Command holds the command line of one run.
type Command struct {
	targets []string
	values  spec.Values
	module  string

	allSizes    bool
	sizes       string
	expectRails string
	expectRate  string
	sourceIP    string

	format                       format
	json, prom, histogram, trace bool
	perftest                     perftestStyle
}

// Register declares the command's arguments and flags. The Command is filled in when they are parsed.
func Register(cmd *kingpin.CmdClause) *Command {
	c := &Command{values: spec.Values{}}
	cmd.Arg("target", "Peers, as host, host:port or [v6]:port. Ranges such as gpu[001-064] work too. "+
		"With --gpu or --peer-gpu you may leave them out. The test then runs between this host's GPU and its adapter.").StringsVar(&c.targets)
	cmd.Flag("module", "Start from this module of the configuration. Flags override its options.").PlaceHolder("NAME").StringVar(&c.module)
	cmd.Flag("format", "Print a table, json, prom, or perftest's columns and units.").PlaceHolder("FORMAT").
		EnumVar((*string)(&c.format), string(formatTable), string(formatJSON), string(formatProm), string(formatPerftest))
	cmd.Flag("output", "Print only this figure, as perftest does: bandwidth, message_rate or latency.").PlaceHolder("FIGURE").
		EnumVar((*string)(&c.perftest.only), string(onlyBandwidth), string(onlyMessageRate), string(onlyLatency))
	cmd.Flag("json", "Print one JSON object for each result.").BoolVar(&c.json)
	cmd.Flag("prom", "Print Prometheus metrics, for node_exporter's textfile collector.").BoolVar(&c.prom)
	cmd.Flag("histogram", "Print a histogram of the round trips.").Short('H').BoolVar(&c.histogram)
	cmd.Flag("trace", "Ping over RoCE, and print the routers that each flow crosses beside its loss, in each direction.").BoolVar(&c.trace)
	cmd.Flag("all", "Sweep the sizes from 2B to 8MiB, or as far as the transport goes.").Short('a').BoolVar(&c.allSizes)
	cmd.Flag("sizes", "Sweep these sizes: a list, and ranges that double, such as 8,1KiB..1MiB.").PlaceHolder("SIZES").StringVar(&c.sizes)
	cmd.Flag("expect-rails", "Fail when this host or a target has fewer active ports.").PlaceHolder("N").StringVar(&c.expectRails)
	cmd.Flag("expect-rate", "Fail when a probed port, at either end, runs below this rate, such as 400Gbit/s.").PlaceHolder("RATE").StringVar(&c.expectRate)

	for _, o := range spec.Options() {
		value := &optionValue{option: o, values: c.values}
		flag := cmd.Flag(o.Flag(), optionHelp(o)).Short(o.Short).PlaceHolder("VALUE")
		flag.SetValue(value)
		if choices := hints(o); choices != nil {
			flag.HintOptions(choices...)
		}
		spellings := otherSpellings[o.Name]
		if o.Name != o.Flag() {
			spellings = append(slices.Clone(spellings), o.Name)
		}
		for _, spelling := range spellings {
			cmd.Flag(spelling, "").Hidden().SetValue(value)
		}
	}
	c.registerForeign(cmd)
	return c
}

func optionHelp(o spec.Option) string {
	help := o.Help
	switch o.Name {
	case "device":
		help += " With all, every port in turn."
	case "duration":
		help += " A bare number is seconds."
	}
	if o.IsBool() {
		if o.Default == "true" {
			help += " On by default."
		}
		return help
	}
	return fmt.Sprintf("%s Takes %s. Default: %s.", help, o.Accepts(), o.Default)
}

// hints lists what a shell can complete.
func hints(o spec.Option) (choices []string) {
	switch o.Name {
	case "test":
		for _, test := range spec.Tests() {
			choices = append(choices, string(test))
		}
	case "transport":
		for _, transport := range spec.Transports() {
			choices = append(choices, string(transport))
		}
	}
	return choices
}

// optionValue keeps an option's text for [spec.Parse], which checks it.
type optionValue struct {
	option spec.Option
	values spec.Values
}

func (v *optionValue) String() string { return v.values[v.option.Name] }

func (v *optionValue) IsBoolFlag() bool { return v.option.IsBool() }

func (v *optionValue) Set(text string) error {
	name := v.option.Name
	if _, repeated := v.values[name]; repeated {
		return fmt.Errorf("--%s is given twice", v.option.Flag())
	}
	switch name {
	case "duration":
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s" // as in perftest
		}
	case "atomic":
		if ours, ok := perftestAtomics[strings.ToUpper(text)]; ok {
			text = string(ours)
		}
	}
	v.values[name] = text
	return nil
}
