// Package config reads the configuration file. It is strict: whatever it does not understand is an
// error that names the file, the line and the cause.
package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	promconfig "github.com/prometheus/common/config"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// MaxFileSize bounds a configuration file. 10,000 peers, each written out, take a tenth of it.
const MaxFileSize = 4 * spec.MiB

// Config is a whole, checked configuration. Nothing changes it once it is in use.
type Config struct {
	File     string // empty for [Default]
	Peers    Peers
	Policy   spec.Policy
	Defaults spec.Spec
	Modules  map[string]Module
	Expect   []Expect
	// Cables has the paths of the site's cable maps.
	Cables []string
	// MaxBitErrorRate is the rate before correction over which a link counts as degrading.
	MaxBitErrorRate float64
	// HTTPClient is for calls to peers. Its paths are already joined to the file's folder.
	HTTPClient promconfig.HTTPClientConfig
	// TLS says that http_client has a tls_config, even an empty one: peers are called over https.
	TLS bool

	blank bool     // the file had no bytes
	added []string // what AddPeers was given
}

// Default returns the configuration of a host that has no file.
func Default() *Config {
	c := base()
	c.Modules = defaultModules(c.Defaults)
	return c
}

func base() *Config {
	c := &Config{Peers: Peers{Fanout: DefaultFanout}, Policy: spec.DefaultPolicy(), HTTPClient: promconfig.DefaultHTTPClientConfig}
	c.HTTPClient.FollowRedirects = false
	c.MaxBitErrorRate = fabric.DefaultMaxBitErrorRate
	return c
}

// Load reads a file. An empty path gives [Default].
func Load(path string) (*Config, error) {
	if path == "" {
		return Default(), nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(MaxFileSize)+1))
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	return Parse(path, data)
}

// Reload reads c's file again, and adds the peers that [Config.AddPeers] added to c. It refuses a
// file that has lost all its bytes, which is how one looks while it is being rewritten.
func (c *Config) Reload() (*Config, error) {
	next, err := Load(c.File)
	if err != nil {
		return nil, err
	}
	if next.blank && !c.blank {
		return nil, fmt.Errorf("%s is empty, and may be half-written: to go back to the defaults, write {} in it", c.File)
	}
	if err := next.AddPeers(c.added...); err != nil {
		return nil, err
	}
	return next, nil
}

// Parse reads data as the file at path, which names it in errors and anchors its relative paths.
func Parse(path string, data []byte) (*Config, error) {
	if len(data) > int(MaxFileSize) {
		return nil, fmt.Errorf("%s is over the limit of %s: list peers as ranges, or in peers.files", path, MaxFileSize)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the folder of %s: %w", path, err)
	}
	root, err := document(path, data)
	if err != nil {
		return nil, err
	}
	c := base()
	c.File, c.blank = path, len(data) == 0
	// Modules are read last: they depend on defaults and limits, wherever those stand in the file.
	var defaults, modules value
	err = root.fields(fields{
		"peers":               func(v value) error { return c.Peers.read(v, dir) },
		"allow":               list(&c.Policy.Allow, parseSubnet),
		"allow_local_subnets": scalar(&c.Policy.AllowLocalSubnets, spec.ParseBool),
		"allow_gpu":           scalar(&c.Policy.AllowGPU, spec.ParseBool),
		"rails":               func(v value) error { return readRails(v, &c.Policy.Rails) },
		"exclude_devices":     list(&c.Policy.ExcludeDevices, parseDevicePattern),
		"data_ports":          scalar(&c.Policy.DataPorts, parsePortRange),
		"defaults":            func(v value) error { defaults = v; return nil },
		"modules":             func(v value) error { modules = v; return nil },
		"expect":              c.readExpect,
		"cables":              list(&c.Cables, pathFrom(dir)),
		"paths":               func(v value) error { return readPaths(v, &c.Policy.Paths) },
		"max_bit_error_rate":  scalar(&c.MaxBitErrorRate, parseBitErrorRate),
		"limits":              func(v value) error { return readLimits(v, &c.Policy.Limits, dir) },
		"http_client":         func(v value) error { return c.readHTTPClient(v, dir) },
	})
	if err != nil {
		return nil, err
	}
	if err := c.readDefaults(defaults); err != nil {
		return nil, err
	}
	if err := c.readModules(modules); err != nil {
		return nil, err
	}
	return c, nil
}

// AddPeers adds static peers, as --peer gives them. Each may be a range.
func (c *Config) AddPeers(texts ...string) error {
	for _, text := range texts {
		if err := c.Peers.addStatic(text); err != nil {
			return fmt.Errorf("--peer: %w", err)
		}
		c.added = append(c.added, text)
	}
	c.Peers.dropRepeats()
	return nil
}
