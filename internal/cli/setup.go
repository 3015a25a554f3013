package cli

import (
	"fmt"
	"net"
	"net/http"
	"os"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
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

// AnswerItself has an agent answer its own probes, on a port of loopback and until the process ends. It then calls nobody else.
func AnswerItself(agent *probe.Agent, cfg *config.Config) (spec.Target, error) {
	if err := agent.Configure(cfg.Policy, probe.Client{}); err != nil {
		return spec.Target{}, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return spec.Target{}, err
	}
	server := &http.Server{Handler: agent.Handler(), ReadHeaderTimeout: spec.TimeoutMargin}
	go func() { _ = server.Serve(listener) }() // a probe reports it if nobody answers
	return spec.ParseTarget(listener.Addr().String())
}
