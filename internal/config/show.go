package config

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// mapping builds a YAML mapping that keeps the order of its keys.
type mapping struct{ node yaml.Node }

func newMapping() *mapping { return &mapping{yaml.Node{Kind: yaml.MappingNode}} }

func (m *mapping) put(key string, node *yaml.Node) *mapping {
	m.node.Content = append(m.node.Content, word(key), node)
	return m
}

func (m *mapping) sub(key string, child *mapping) *mapping { return m.put(key, &child.node) }

func word[T any](v T) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v)}
	if node.ShortTag() == "!!null" {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// longLists has, for the placeholder of each long list, the list in flow style. The YAML encoder takes over a kilobyte for each item.
type longLists map[string]string

const longList = 1000

func words[T any](values []T) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	for _, v := range values {
		node.Content = append(node.Content, word(v))
	}
	return node
}

// setAside replaces the long lists under node with placeholders.
func (l longLists) setAside(node *yaml.Node) {
	if node.Kind != yaml.SequenceNode || len(node.Content) < longList {
		for _, child := range node.Content {
			l.setAside(child)
		}
		return
	}
	items := make([]string, len(node.Content))
	for i, item := range node.Content {
		items[i] = strconv.Quote(item.Value) // YAML has all of Go's escapes
	}
	placeholder := "list" + rand.Text()
	l[placeholder] = "[" + strings.Join(items, ", ") + "]"
	*node = *word(placeholder)
}

func marshal(root *mapping) ([]byte, error) {
	long := longLists{}
	long.setAside(&root.node)
	text, err := yaml.Marshal(&root.node)
	for placeholder, list := range long {
		text = bytes.Replace(text, []byte(placeholder), []byte(list), 1)
	}
	return text, err
}

func showSpec(s spec.Spec) *mapping {
	m, values := newMapping(), s.Values()
	for _, option := range spec.Options() {
		if text, ok := values[option.Name]; ok {
			m.put(option.Name, word(text))
		}
	}
	return m
}

func (m Module) shown() *mapping {
	shown := showSpec(m.Spec)
	if m.Interval > 0 {
		shown.put("interval", word(m.Interval))
	}
	return m.Match.showIn(shown)
}

// showIn adds the key match to a mapping, unless it is empty.
func (m Match) showIn(shown *mapping) *mapping {
	if len(m) == 0 {
		return shown
	}
	match := newMapping()
	for _, label := range slices.Sorted(maps.Keys(m)) {
		match.put(label, words(m[label]))
	}
	return shown.sub("match", match)
}

// YAML writes the configuration in effect, with its defaults filled in and its secrets hidden.
func (c *Config) YAML() ([]byte, error) {
	rails, modules, dataPorts := newMapping(), newMapping(), ""
	for _, rail := range c.Policy.Rails {
		rails.sub(rail.Name, newMapping().put("devices", words(rail.Devices)).put("subnets", words(rail.Subnets)))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Modules)) {
		modules.sub(name, c.Modules[name].shown())
	}
	if ports := c.Policy.DataPorts; ports.First > 0 {
		dataPorts = fmt.Sprintf("%d-%d", ports.First, ports.Last)
	}
	client := newMapping()
	if err := client.node.Encode(c.HTTPClient); err != nil {
		return nil, fmt.Errorf("writing http_client: %w", err)
	}
	if c.TLS && !slices.ContainsFunc(client.node.Content, func(n *yaml.Node) bool { return n.Value == "tls_config" }) {
		client.sub("tls_config", newMapping())
	}
	peers, limits := c.Peers, c.Policy.Limits
	sources := newMapping().
		put("static", words(peers.written)).
		put("files", words(peers.Files)).
		put("dns", words(peers.DNS)).
		put("http", words(peers.HTTP)).
		put("rds_connections", word(peers.RDSConnections)).
		put("fanout", word(peers.Fanout))
	if peers.Port != 0 {
		sources.put("port", word(peers.Port))
	}
	return marshal(newMapping().
		sub("peers", sources).
		put("allow", words(c.Policy.Allow)).
		put("allow_local_subnets", word(c.Policy.AllowLocalSubnets)).
		put("allow_gpu", word(c.Policy.AllowGPU)).
		sub("rails", rails).
		put("exclude_devices", words(c.Policy.ExcludeDevices)).
		put("data_ports", word(dataPorts)).
		sub("defaults", showSpec(c.Defaults)).
		sub("modules", modules).
		put("expect", showExpect(c.Expect)).
		put("cables", words(c.Cables)).
		sub("paths", newMapping().put("trace", word(c.Policy.Paths.Trace)).put("interval", word(c.Policy.Paths.Pace()))).
		put("max_bit_error_rate", word(c.MaxBitErrorRate)).
		sub("limits", newMapping().
			put("max_duration", word(limits.MaxDuration)).
			put("bandwidth_duty", share(limits.BandwidthDuty)).
			put("bandwidth_burst", word(limits.BandwidthBurst)).
			put("max_port_load", share(limits.MaxPortLoad)).
			put("max_sessions", word(limits.MaxSessions)).
			put("max_pollers", word(limits.MaxPollers)).
			put("cpus", words(limits.CPUs)).
			put("max_memory", word(limits.MaxMemory)).
			put("pause_file", word(limits.PauseFile))).
		sub("http_client", client))
}

// share avoids the exponent form, which a share may not be written in.
func share(v float64) *yaml.Node { return word(strconv.FormatFloat(v, 'f', -1, 64)) }
