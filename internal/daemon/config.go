package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/cablemap"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/probe"
)

// load reads the configuration, and tells whether the web configuration has TLS.
func load(opts Options) (cfg *config.Config, webTLS bool, err error) {
	if cfg, err = config.Load(opts.ConfigFile); err != nil {
		return nil, false, err
	}
	if err = cfg.AddPeers(opts.Peers...); err != nil {
		return nil, false, fmt.Errorf("--peer: %w", err)
	}
	web, err := readAccess(*opts.Web.WebConfigFile)
	if err != nil {
		return nil, false, fmt.Errorf("%s: %w", *opts.Web.WebConfigFile, err)
	}
	if err = client(cfg, web.tls).Validate(); err != nil {
		return nil, false, fmt.Errorf("%s: %w", cfg.File, err)
	}
	for _, warning := range web.mismatches(cfg) {
		opts.Logger.Warn(warning)
	}
	return cfg, web.tls, nil
}

// Check reads and checks the files that Run would, and starts nothing. A peer file or cable map that cannot be read
// is only a warning, because the daemon starts without it and takes it up once it is there.
func Check(ctx context.Context, opts Options) error {
	cfg, _, err := load(opts)
	if err != nil {
		return err
	}
	for _, source := range discovery.Once(ctx, config.Peers{Static: cfg.Peers.Static, Files: cfg.Peers.Files}, discovery.Options{}).Sources {
		if discovery.Refused(source.Err) {
			err = errors.Join(err, source.Err)
		} else if source.Err != nil {
			opts.Logger.Warn("A peer file cannot be read now, so it was not checked", "err", source.Err)
		}
	}
	_, errMap := cablemap.Read(cfg.Cables, opts.HostName, true)
	if _, mistake := errors.AsType[*config.LineError](errMap); mistake {
		err = errors.Join(err, errMap)
	} else if errMap != nil {
		opts.Logger.Warn("A cable map cannot be read now, so it was not checked", "err", errMap)
	}
	return err
}

// client calls peers over https where this host serves it, since a fleet shares its web configuration.
func client(cfg *config.Config, webTLS bool) probe.Client {
	return probe.Client{Config: cfg.HTTPClient, TLS: cfg.TLS || webTLS}
}

// apply puts cfg into effect: all of it, or on an error none.
func (d *daemon) apply(cfg *config.Config) error {
	d.mesh.Exclude(cfg.Policy.ExcludeDevices)
	if err := d.agent.Configure(cfg.Policy, client(cfg, d.webTLS)); err != nil {
		if running := d.config.Load(); running != nil {
			d.mesh.Exclude(running.Policy.ExcludeDevices)
		}
		return fmt.Errorf("%s: %w", cfg.File, err)
	}
	d.mesh.Apply(cfg)
	d.config.Store(cfg)
	d.reloads.succeed()
	return nil
}

func (d *daemon) reload() error {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	return reload(d.logger, d.reloads, func() (*config.Config, error) {
		cfg, err := d.config.Load().Reload()
		if err == nil {
			err = d.apply(cfg)
		}
		return cfg, err
	})
}

// reload tells systemd, the log and the metrics of an attempt.
func reload(logger *slog.Logger, metrics reloadMetrics, attempt func() (*config.Config, error)) error {
	notify(logger, reloading())
	defer notify(logger, ready)
	cfg, err := attempt()
	if err != nil {
		metrics.successful.Set(0)
		logger.Error("Reload failed, so the previous configuration stays in use", "err", err)
		return err
	}
	logger.Info("Reloaded the configuration", "file", cfg.File)
	return nil
}

func reloadOn(ctx context.Context, signals <-chan os.Signal, reload func() error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			_ = reload() // it has logged the error, and a signal has no one to answer
		}
	}
}

type reloadMetrics struct{ successful, lastSuccess prometheus.Gauge }

func (m reloadMetrics) succeed() {
	m.successful.Set(1)
	m.lastSuccess.SetToCurrentTime()
}

func newReloadMetrics() reloadMetrics {
	return reloadMetrics{
		successful: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "fabric_exporter_config_last_reload_successful", Help: "Whether the latest attempt to load the configuration worked."}),
		lastSuccess: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "fabric_exporter_config_last_reload_success_timestamp_seconds", Help: "When the configuration in effect was loaded."}),
	}
}
