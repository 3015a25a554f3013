package ports

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

var (
	infoDesc = portDesc("info", "What the port is. A label is empty where the host does not tell.",
		"rail", "link_layer", "netdev", "driver", "firmware", "board", "model", "pci_address", "numa_node")
	upDesc            = portDesc("up", "Whether the port is active.")
	stateDesc         = portDesc("state", "Logical state: 1 down, 2 init, 3 armed, 4 active, 5 active defer.")
	physicalStateDesc = portDesc("physical_state", "Physical state: 1 sleep, 2 polling, 3 disabled, 4 training, 5 link up, 6 error recovery, 7 test.")
	rateDesc          = portDesc("rate_bytes_per_second", "Rate of the link. Absent while the port is down.")
	mtuDesc           = portDesc("netdev_mtu_bytes", "MTU of the port's Ethernet or IPoIB interface.")

	portCounterDesc   = portDesc("stat_total", "A counter of the port, in the kernel's spelling and unit.", "stat")
	portGaugeDesc     = portDesc("stat_value", "A level or setting from the port's counter folders, in the kernel's spelling and unit.", "stat")
	saturatedDesc     = portDesc("stat_saturated", "Whether the counter has stopped at its maximum, and so hides further events.", "stat")
	deviceCounterDesc = deviceDesc("stat_total", "A counter of the whole device, in the kernel's spelling and unit.", "stat")
	deviceGaugeDesc   = deviceDesc("stat_value", "A level or setting from the device's counter folders, in the kernel's spelling and unit.", "stat")

	pcieSpeedDesc    = deviceDesc("pcie_speed_transfers_per_second", "Speed of each lane of the PCIe link.")
	pcieMaxSpeedDesc = deviceDesc("pcie_max_speed_transfers_per_second", "Highest PCIe speed that the device supports.")
	pcieWidthDesc    = deviceDesc("pcie_width_lanes", "Width of the PCIe link.")
	pcieMaxWidthDesc = deviceDesc("pcie_max_width_lanes", "Greatest PCIe width that the device supports.")

	responsiveDesc = deviceDesc("responsive", "Whether the device's files were read in time. At 0 its other series can be missing though it is still there.")
	readErrorsDesc = deviceDesc("read_errors_total", "Reads of the device's sysfs files that failed or gave a value that cannot be parsed.")
)

// Collector exports devices, ports and their counters from sysfs.
type Collector struct {
	scraper

	mu         sync.Mutex
	readErrors map[string]int
}

// New returns the collector of ports.
func New(logger *slog.Logger, opts Options) *Collector {
	return &Collector{scraper: newScraper(logger, opts), readErrors: map[string]int{}}
}

// Update sends the metrics of one scrape.
func (c *Collector) Update(ctx context.Context, ch chan<- prometheus.Metric) error {
	outcomes, err := c.eachDevice(ctx, ch, "ports", c.readDevice)
	for _, m := range c.health(outcomes) {
		ch <- m
	}
	return err
}

func (c *Collector) health(outcomes []outcome) []prometheus.Metric {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.readErrors, func(device string, _ int) bool {
		return !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.device == device })
	})
	var out findings
	for _, o := range outcomes {
		out.gauge(responsiveDesc, oneIf(o.finished), label(o.device))
		out.counter(readErrorsDesc, float64(c.readErrors[o.device]), label(o.device))
	}
	return out.metrics
}

// readDevice reads the state of every port before any counter, since counters are the likeliest to be slow.
func (c *Collector) readDevice(name string, publishPart func(findings)) {
	publish := func(part findings) {
		// Counted here, so that scrapes which share a read do not count its failures twice.
		c.mu.Lock()
		c.readErrors[name] += len(part.failed)
		c.mu.Unlock()
		publishPart(part)
	}
	device := c.host.Describe(name)
	publish(describeDevice(device))
	for _, port := range device.Ports {
		publish(c.describePort(device, port))
	}
	for _, port := range device.Ports {
		publish(c.portCounters(name, port.Number))
	}
	counters, failed := c.fs.DeviceCounters(name, c.opts.Counters.accepts)
	out := findings{failed: failed}
	for stat, counter := range stats(counters) {
		out.stat(deviceCounterDesc, deviceGaugeDesc, counter, label(name), stat)
	}
	publish(out)
}

func describeDevice(d host.Device) findings {
	out, device := findings{failed: d.Failed}, label(d.Name)
	out.known(pcieSpeedDesc, d.PCIe.Speed, device)
	out.known(pcieMaxSpeedDesc, d.PCIe.MaxSpeed, device)
	out.known(pcieWidthDesc, float64(d.PCIe.Width), device)
	out.known(pcieMaxWidthDesc, float64(d.PCIe.MaxWidth), device)
	return out
}

func (c *Collector) describePort(d host.Device, p sysfs.Port) findings {
	out, device, port := findings{}, label(d.Name), strconv.Itoa(p.Number)
	var rail, node string
	if c.opts.Rail != nil {
		rail = label(c.opts.Rail(d.Name, p.Number))
	}
	if d.NUMANode >= 0 {
		node = strconv.Itoa(d.NUMANode)
	}
	out.gauge(infoDesc, 1, device, port, rail, string(p.LinkLayer), p.Netdev.Name, d.Driver, d.Firmware, d.Board, d.Model, d.PCIAddress, node)
	if p.State != 0 {
		out.gauge(upDesc, oneIf(p.State == sysfs.StateActive), device, port)
	}
	out.known(stateDesc, float64(p.State), device, port)
	out.known(physicalStateDesc, float64(p.PhysicalState), device, port)
	out.known(rateDesc, p.Rate, device, port)
	out.known(mtuDesc, float64(p.Netdev.MTU), device, port)
	return out
}
