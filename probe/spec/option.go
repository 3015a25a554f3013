package spec

import (
	"slices"
	"strings"
)

// Option describes one setting of a probe.
type Option struct {
	Name    string // the YAML key and URL parameter
	Short   rune   // perftest's letter for it, or 0
	Group   string
	Help    string
	Default string // as it would be written, or in words

	scope   scope
	local   bool // only the initiator acts on it, so it is not sent to the peer
	varying bool // Default is no value of the option's own: it depends on the test or the adapter
	field   field
}

// Options lists every option, in the order of the reference.
func Options() []Option { return slices.Clone(options) }

// Flag returns the option's name on the command line, without its dashes.
func (o Option) Flag() string { return strings.ReplaceAll(o.Name, "_", "-") }

// IsBool reports whether the option's flag takes no value.
func (o Option) IsBool() bool { return o.field.accepts == acceptsBool }

// Accepts says in words which values are valid.
func (o Option) Accepts() string { return o.field.accepts }

// AppliesTo says in words which probes take the option.
func (o Option) AppliesTo() string { return o.scope.String() }

// Applies reports whether a test over a transport takes the option.
func (o Option) Applies(test Test, transport Transport) bool { return o.scope.has(test, transport) }

// scope is a set of cells in the matrix of tests and transports.
type scope []cells

// cells is some tests over some transports. An empty list stands for all.
type cells struct {
	tests      []Test
	transports []Transport
}

func over(tests []Test, transports ...Transport) scope { return scope{{tests, transports}} }

func (s scope) and(other scope) scope { return slices.Concat(s, other) }

func (s scope) has(test Test, transport Transport) bool {
	return slices.ContainsFunc(s, func(c cells) bool {
		return (c.tests == nil || slices.Contains(c.tests, test)) &&
			(c.transports == nil || slices.Contains(c.transports, transport))
	})
}

func (s scope) String() string {
	parts := make([]string, len(s))
	for i, c := range s {
		missing := slices.DeleteFunc(Tests(), func(t Test) bool {
			possible := c.transports == nil || slices.ContainsFunc(c.transports, t.runsOver)
			return c.tests == nil || slices.Contains(c.tests, t) || !possible
		})
		switch {
		case len(missing) == 0:
			parts[i] = "any test"
		case len(missing) < len(c.tests)-1:
			parts[i] = "any test but " + join(missing)
		default:
			parts[i] = join(c.tests)
		}
		if c.transports != nil {
			parts[i] += " over " + join(c.transports)
		}
	}
	return strings.Join(parts, "; ")
}

func lookup(name string) *Option {
	if i := slices.IndexFunc(options, func(o Option) bool { return o.Name == name }); i >= 0 {
		return &options[i]
	}
	return nil
}

func optionNames() []string {
	names := make([]string, len(options))
	for i, o := range options {
		names[i] = o.Name
	}
	return names
}

func grouped(group string, members ...Option) []Option {
	for i := range members {
		members[i].Group = group
	}
	return members
}
