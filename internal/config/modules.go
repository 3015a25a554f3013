package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// ConnectionsModule is the module that pings the kernel's RDS connections, and no listed peer.
// peers.rds_connections adds it, unless the file defines it.
const ConnectionsModule = "rds_connections"

const (
	maxModules      = 256
	minPingInterval = 10 * time.Millisecond
	minInterval     = 100 * time.Millisecond
)

// Module is a named probe.
type Module struct {
	Name string
	// Written holds only the module's own options. Lay a request's over it, and then resolve.
	Written spec.Spec
	// Spec is Written, resolved with the defaults.
	Spec spec.Spec
	// Interval is 0 for a module that runs only on request.
	Interval time.Duration
	Match    Match
}

// Match selects peers: each label must have one of its values, in any letter case.
type Match map[string][]string

// Selects reports whether a host matches, given the value of each of its labels. An empty Match selects all.
func (m Match) Selects(label func(name string) string) bool {
	for name, values := range m {
		if !slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, label(name)) }) {
			return false
		}
	}
	return true
}

// Module returns the options of the module that a request names. A test's name that no module has
// stands for that test, so that a scrape job needs no configuration.
func (c *Config) Module(name string) (spec.Spec, error) {
	if module, ok := c.Modules[name]; ok {
		return module.Written, nil
	}
	if slices.Contains(spec.Tests(), spec.Test(name)) {
		return spec.Spec{Test: spec.Test(name)}, nil
	}
	modules := slices.Sorted(maps.Keys(c.Modules))
	var tests []string
	for _, test := range spec.Tests() {
		tests = append(tests, string(test))
	}
	return spec.Spec{}, fmt.Errorf("unknown module %q%s: the configuration has [%s], and any test's name works too: %s",
		name, spec.Suggest(name, slices.Concat(modules, tests)), strings.Join(modules, ", "), strings.Join(tests, ", "))
}

func builtIn(name string, written spec.Spec, interval time.Duration, defaults spec.Spec) Module {
	// It cannot fail: written has a valid test, and a default that does not fit is passed over.
	resolved, _ := written.Resolve(defaults)
	return Module{Name: name, Written: written, Spec: resolved, Interval: interval}
}

func defaultModules(defaults spec.Spec) map[string]Module {
	return map[string]Module{
		"ping":     builtIn("ping", spec.Spec{Test: spec.Ping}, 100*time.Millisecond, defaults),
		"read_lat": builtIn("read_lat", spec.Spec{Test: spec.ReadLat}, 30*time.Second, defaults),
	}
}

// options is a mapping of probe options, with the place of each.
type options struct {
	whole  value
	values spec.Values
	places map[string]value
}

func readOptions(v value, others fields) (options, error) {
	o := options{v, spec.Values{}, map[string]value{}}
	known := fields{}
	for _, option := range spec.Options() {
		known[option.Name] = func(v value) (err error) {
			o.places[option.Name] = v
			o.values[option.Name], err = v.text()
			return err
		}
	}
	for key, read := range others {
		known[key] = func(v value) error {
			o.places[key] = v
			return read(v)
		}
	}
	return o, v.fields(known)
}

// place returns where an option stands, or else where the mapping does.
func (o options) place(name string) value {
	if v, ok := o.places[name]; ok {
		return v
	}
	return o.whole
}

func (o options) locate(err error) error {
	if bad, ok := errors.AsType[*spec.OptionError](err); ok {
		if v, ok := o.places[bad.Option]; ok {
			return v.errorf("%s", bad.Problem)
		}
	}
	return o.whole.errorf("%w", err)
}

func (c *Config) checkDuration(o options, s spec.Spec) error {
	if limit := c.Policy.Limits.MaxDuration; s.Duration.Value > limit {
		return o.place("duration").errorf("%s is over limits.max_duration of %s", s.Duration.Value, limit)
	}
	return nil
}

func (c *Config) readDefaults(v value) error {
	o, err := readOptions(v, nil)
	if err != nil {
		return err
	}
	if c.Defaults, err = spec.Parse(o.values); err != nil {
		return o.locate(err)
	}
	// These apply to every probe, so a conflict among them would silently drop one.
	common := spec.Spec{Test: c.Defaults.Test, Transport: c.Defaults.Transport}
	common.Duration, common.Timeout = c.Defaults.Duration, c.Defaults.Timeout
	if _, err := common.Resolve(spec.Spec{}); err != nil {
		return o.locate(err)
	}
	return c.checkDuration(o, c.Defaults)
}

func (c *Config) readModules(v value) error {
	c.Modules = map[string]Module{}
	if v.absent() {
		c.Modules = defaultModules(c.Defaults)
	}
	if c.Peers.RDSConnections {
		c.Modules[ConnectionsModule] = builtIn(ConnectionsModule, spec.Spec{Test: spec.Ping, Transport: spec.RDSSocket}, time.Second, c.Defaults)
	}
	return v.entries(func(name string, v value) (err error) {
		if !plainName.MatchString(name) {
			return v.errorf(plainNameRule)
		}
		if len(c.Modules) == maxModules {
			return v.errorf("there may be at most %d modules", maxModules)
		}
		c.Modules[name], err = c.readModule(name, v)
		return err
	})
}

func (c *Config) readModule(name string, v value) (Module, error) {
	m := Module{Name: name}
	if err := v.entries(refuseProber); err != nil {
		return m, err
	}
	o, err := readOptions(v, fields{"interval": scalar(&m.Interval, spec.ParseDuration), "match": m.Match.read})
	if err != nil {
		return m, err
	}
	// A module named write_bw must not turn out to run the default test.
	if _, given := o.values["test"]; !given && slices.Contains(spec.Tests(), spec.Test(name)) {
		o.values["test"] = name
	}
	if m.Written, err = spec.Parse(o.values); err != nil {
		return m, o.locate(err)
	}
	if m.Spec, err = m.Written.Resolve(c.Defaults); err != nil {
		return m, o.locate(err)
	}
	floor := minInterval
	if m.Spec.Test == spec.Ping {
		floor = minPingInterval
	}
	switch {
	case m.Interval > 0 && m.Interval < floor:
		return m, o.place("interval").errorf("%s is too short for %s: give at least %s", m.Interval, m.Spec.Test, floor)
	case m.Interval == 0 && len(m.Match) > 0:
		return m, o.place("match").errorf("it only applies to a module that runs on a schedule: add an interval")
	case name == ConnectionsModule && (!c.Peers.RDSConnections || m.Spec.Test != spec.Ping || m.Spec.Transport != spec.RDSSocket || m.Interval == 0 || len(m.Match) > 0):
		return m, v.errorf("this name is for the pings of peers.rds_connections: turn that on and give test: ping, transport: rds, an interval and no match, or choose another name")
	}
	return m, c.checkDuration(o, m.Spec)
}

// refuseProber meets a module that was written as for blackbox_exporter.
func refuseProber(key string, v value) error {
	if key != "prober" {
		return nil
	}
	return v.errorf(
		"that is blackbox_exporter's key. Give a test and a transport instead, with the options beside them: {test: send_lat, transport: tcp, timeout: 5s}")
}

func (m *Match) read(v value) error {
	*m = Match{}
	return v.entries(func(label string, v value) error {
		var values []string
		if err := list(&values, func(text string) (string, error) { return text, nil })(v); err != nil {
			return err
		}
		if len(values) == 0 {
			return v.errorf(`give the label's value, a list of values, or "" for peers without it`)
		}
		(*m)[label] = values
		return nil
	})
}
