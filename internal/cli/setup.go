package cli

import (
	"fmt"
	"os"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe"
)

// PackagedConfig is where the packages put the daemon's configuration.
const PackagedConfig = "/etc/fabric_exporter/config.yml"

// LoadConfig reads file. With none, it reads fallback where that exists and this user may read it,
// so that a command follows the same rails, limits and pause file as the host's daemon.
func LoadConfig(file, fallback string) (*config.Config, error) {
	if file == "" {
		if f, err := os.Open(fallback); err == nil {
			f.Close()
			file = fallback
		}
	}
	return config.Load(file)
}

// NewAgent returns an agent that serves one command, and that the caller closes. With tls it calls
// peers over https, whatever cfg says.
func NewAgent(cfg *config.Config, tls bool, options probe.Options) (*probe.Agent, error) {
	agent := probe.New(options)
	if err := agent.Configure(cfg.Policy, probe.Client{Config: cfg.HTTPClient, TLS: cfg.TLS || tls}); err != nil {
		agent.Close()
		return nil, fmt.Errorf("%s: %w", cfg.File, err)
	}
	return agent, nil
}
