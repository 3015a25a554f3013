// Package monitor runs Debian's Prometheus and Alertmanager on loopback with the project's rules, and queries them.
package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
)

// Target is something to scrape.
type Target struct {
	Address string            // host:port
	Job     string            // the default is fabric_exporter
	Labels  map[string]string // such as instance
}

// Options say what to watch.
type Options struct {
	Targets        []Target
	Timings        dashboards.Timings // the default is Quick
	NoAlertmanager bool
	Lean           bool   // scrape the lean profile
	Rules          []byte // in place of the project's
}

// Quick returns timings for the lab, under which alerts take seconds.
func Quick() dashboards.Timings {
	const s = time.Second
	return dashboards.Timings{
		Scrape: 2 * s, Evaluation: 2 * s, Window: 16 * s, Hold: 6 * s, Recent: 30 * s, Sustained: 20 * s, Lasting: 5 * time.Minute,
		Sample: 4 * s, Memory: 10 * time.Minute, Retired: 5 * time.Minute,
	}
}

// Monitor is a running Prometheus, and its Alertmanager.
type Monitor struct {
	dir                      string
	prometheus, alertmanager *server
	receiver                 *receiver
	// restart starts Prometheus again, on its data.
	restart func(context.Context) (*server, error)
}

// Start returns when the servers are ready. Prometheus first scrapes about 5 s later. The context bounds only the
// start, and the servers die with this process.
func Start(ctx context.Context, opts Options) (*Monitor, error) {
	dir, err := os.MkdirTemp("", "fabric-monitor-")
	if err != nil {
		return nil, err
	}
	m := &Monitor{dir: dir}
	if err := m.start(ctx, opts); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// New starts a Monitor that closes when the test ends.
func New(t testing.TB, opts Options) *Monitor {
	t.Helper()
	m, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	return m
}

func (m *Monitor) start(ctx context.Context, opts Options) error {
	opts.Timings = cmp.Or(opts.Timings, Quick())
	files, err := dashboards.Files(opts.Timings)
	if err != nil {
		return err
	}
	path := func(name string) string { return filepath.Join(m.dir, name) }
	if opts.Rules != nil {
		files["prometheus/rules.yml"] = opts.Rules
	}
	if !opts.NoAlertmanager {
		m.receiver = newReceiver()
		files["prometheus/alertmanager.yml"] = m.receiver.configure(files["prometheus/alertmanager.yml"])
	}
	for _, name := range []string{"rules.yml", "alertmanager.yml"} {
		if err := os.WriteFile(path(name), files["prometheus/"+name], 0o600); err != nil {
			return err
		}
	}
	if !opts.NoAlertmanager {
		m.alertmanager, err = startServer(ctx, m.dir, "prometheus-alertmanager",
			"--config.file="+path("alertmanager.yml"), "--storage.path="+path("alerts"), "--cluster.listen-address=")
		if err != nil {
			return err
		}
	}
	config, err := yaml.Marshal(m.config(opts))
	if err == nil {
		err = os.WriteFile(path("prometheus.yml"), config, 0o600)
	}
	if err != nil {
		return err
	}
	m.restart = func(ctx context.Context) (*server, error) {
		return startServer(ctx, m.dir, "prometheus", "--config.file="+path("prometheus.yml"), "--storage.tsdb.path="+path("data"),
			"--web.enable-remote-write-receiver")
	}
	m.prometheus, err = m.restart(ctx)
	return err
}

// Restart kills Prometheus, and starts it again after a while, on another port.
func (m *Monitor) Restart(ctx context.Context, down time.Duration) (err error) {
	m.prometheus.stop()
	time.Sleep(down)
	m.prometheus, err = m.restart(ctx)
	return err
}

type staticConfig struct {
	Targets []string          `yaml:"targets"`
	Labels  map[string]string `yaml:"labels,omitempty"`
}

type job struct {
	Name   string              `yaml:"job_name,omitempty"`
	Params map[string][]string `yaml:"params,omitempty"`
	Static []staticConfig      `yaml:"static_configs"`
}

type prometheusConfig struct {
	Global   map[string]model.Duration `yaml:"global"`
	Rules    []string                  `yaml:"rule_files"`
	Alerting map[string][]job          `yaml:"alerting,omitempty"`
	Jobs     []job                     `yaml:"scrape_configs"`
}

func (m *Monitor) config(opts Options) prometheusConfig {
	every := model.Duration(opts.Timings.Scrape)
	c := prometheusConfig{Global: map[string]model.Duration{"scrape_interval": every, "scrape_timeout": every}, Rules: []string{"rules.yml"}}
	if m.alertmanager != nil {
		c.Alerting = map[string][]job{"alertmanagers": {{Static: []staticConfig{{Targets: []string{m.alertmanager.address}}}}}}
	}
	index := map[string]int{}
	for _, target := range opts.Targets {
		name := cmp.Or(target.Job, "fabric_exporter")
		if _, seen := index[name]; !seen {
			index[name], c.Jobs = len(c.Jobs), append(c.Jobs, job{Name: name})
		}
		j := &c.Jobs[index[name]]
		if opts.Lean {
			j.Params = map[string][]string{"profile": {"lean"}}
		}
		j.Static = append(j.Static, staticConfig{Targets: []string{target.Address}, Labels: target.Labels})
	}
	return c
}

// URL returns where Prometheus listens, as http://127.0.0.1:PORT.
func (m *Monitor) URL() string { return m.prometheus.url() }

// AlertmanagerURL returns where Alertmanager listens, or "" without one.
func (m *Monitor) AlertmanagerURL() string {
	if m.alertmanager == nil {
		return ""
	}
	return m.alertmanager.url()
}

// Close stops the servers and removes their data. Closing twice is safe.
func (m *Monitor) Close() error {
	m.prometheus.stop()
	m.alertmanager.stop()
	m.receiver.close()
	if err := os.RemoveAll(m.dir); err != nil {
		return fmt.Errorf("remove the monitor's data: %w", err)
	}
	return nil
}
