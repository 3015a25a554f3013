package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"

	promconfig "github.com/prometheus/common/config"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// DefaultFanout is how many peers each port probes.
	DefaultFanout = 8
	maxFanout     = 1024
)

// Peers says where the list of hosts comes from.
type Peers struct {
	Static         []spec.Target // expanded, and each once
	Files          []string      // absolute patterns, as in [filepath.Glob]
	DNS            []spec.Target // the port is for A and AAAA records
	HTTP           []URL
	RDSConnections bool
	Fanout         int
	Port           uint16 // replaces that of every listed target; 0 for none

	written []string // Static, with its ranges
}

// URL is an http_sd endpoint. It may hold a secret, so it prints without its user and query.
type URL struct{ full string }

// Reveal returns the whole URL, to make a request with.
func (u URL) Reveal() string { return u.full }

func (u URL) String() string {
	shown, err := url.Parse(u.full)
	if err != nil {
		return ""
	}
	if shown.User != nil {
		shown.User = url.User("xxxxx")
	}
	if shown.RawQuery != "" {
		shown.RawQuery = "xxxxx"
	}
	return shown.String()
}

// ParseURL reads an http or https URL. Its error does not repeat text.
func ParseURL(text string) (URL, error) {
	if u, err := url.Parse(text); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return URL{}, errors.New("expected a URL that starts with http:// or https://")
	}
	return URL{text}, nil
}

func (p *Peers) read(v value, dir string) error {
	if !v.absent() && v.node.Kind != yaml.MappingNode {
		return v.errorf("hosts go under a key of their own, as in peers: {static: [a, b]}")
	}
	defer p.dropRepeats()
	return v.fields(fields{
		"static": func(v value) error {
			return v.items(scalar(new(string), func(text string) (string, error) { return text, p.addStatic(text) }))
		},
		"files": list(&p.Files, func(text string) (string, error) {
			if _, err := filepath.Match(text, ""); err != nil || text == "" {
				return "", fmt.Errorf("%q is not a path or a pattern such as peers/*.json", text)
			}
			return promconfig.JoinDir(dir, text), nil
		}),
		"dns":             list(&p.DNS, parseDNSName),
		"http":            list(&p.HTTP, ParseURL),
		"rds_connections": scalar(&p.RDSConnections, spec.ParseBool),
		"port":            scalar(&p.Port, parsePort),
		"fanout":          scalar(&p.Fanout, integer(1, maxFanout)),
	})
}

func (p *Peers) addStatic(text string) error {
	targets, err := hostlist.Targets(text)
	if err != nil {
		return err
	}
	if len(p.Static)+len(targets) > hostlist.MaxHosts {
		return fmt.Errorf("the static peers are over the limit of %d hosts", hostlist.MaxHosts)
	}
	p.Static, p.written = append(p.Static, targets...), append(p.written, text)
	return nil
}

func (p *Peers) dropRepeats() {
	seen := make(map[spec.Target]bool, len(p.Static))
	p.Static = slices.DeleteFunc(p.Static, func(t spec.Target) bool {
		repeat := seen[t]
		seen[t] = true
		return repeat
	})
}

func parsePort(text string) (uint16, error) {
	port, err := integer(1, math.MaxUint16)(text)
	return uint16(port), err
}

func parseDNSName(text string) (spec.Target, error) {
	name, err := spec.ParseTarget(text)
	if err != nil {
		return name, fmt.Errorf("%q is not a name in DNS: write name, name:port or _service._tcp.name", text)
	}
	if _, err := netip.ParseAddr(name.Host); err == nil {
		return name, fmt.Errorf("%s is an address: list it under peers.static", name.Host)
	}
	return name, nil
}
