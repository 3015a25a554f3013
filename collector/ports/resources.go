package ports

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/rdmares"
)

var resourcesDesc = deviceDesc("resources", "RDMA objects in use by processes and the kernel: qp, cq, mr, pd, srq, cm_id, ctx.", "resource")

// ResourceCollector exports how many queue pairs, completion queues, memory regions and the like are in use.
type ResourceCollector struct {
	scraper
	usage func() (map[string]rdmares.Usage, error)
}

// NewResources returns the collector of RDMA resources.
func NewResources(logger *slog.Logger, opts Options) *ResourceCollector {
	return &ResourceCollector{newScraper(logger, opts), rdmares.Read}
}

// Update sends the metrics of one scrape.
func (c *ResourceCollector) Update(ctx context.Context, ch chan<- prometheus.Metric) error {
	devices, failed := c.opts.selectDevices(c.fs)
	err := c.log.report("RDMA devices", failed, nil)
	if len(devices) == 0 {
		return err
	}
	// One request covers every device: the kernel keeps these counts itself, and asks no firmware.
	read := host.Start(c.host, host.Job{What: "resources"}, func(publish func(findings)) { publish(c.read(devices)) })
	failed, unfinished := send(ctx, read, ch)
	return errors.Join(err, c.log.report("RDMA resources", failed, unfinished))
}

func (c *ResourceCollector) read(devices []string) (out findings) {
	usage, err := c.usage()
	if err != nil {
		out.failed = append(out.failed, &fs.PathError{Op: "ask", Path: "netlink", Err: err})
	}
	for _, device := range devices {
		for resource, count := range usage[device] {
			if utf8.ValidString(resource) {
				out.gauge(resourcesDesc, float64(count), label(device), resource)
			}
		}
	}
	return out
}
