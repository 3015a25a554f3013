package ports

import (
	"context"
	"io/fs"
	"log/slog"
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/internal/nic"
)

const directions = " Received pauses stop this host from sending, and transmitted ones stop the switch."

var pauseMetrics = [...]struct {
	desc    *prometheus.Desc
	perUnit float64 // of the driver's units in the metric's
}{
	nic.LinkFrames:           {linkDesc("pause_frames_total", "Pause frames for the whole link."+directions), 1},
	nic.LinkMicroseconds:     {linkDesc("paused_seconds_total", "Time that the whole link was paused."+directions), 1e6},
	nic.LinkDiscards:         {linkDesc("netdev_discards_total", "Packets of any protocol that the physical port dropped."), 1},
	nic.PriorityFrames:       {linkDesc("pfc_frames_total", "PFC frames that pause one priority."+directions, "priority"), 1},
	nic.PriorityMicroseconds: {linkDesc("pfc_paused_seconds_total", "Time that one priority was paused."+directions, "priority"), 1e6},
	nic.PriorityDiscards:     {linkDesc("priority_discards_total", "Packets of one priority that were dropped because the buffer was full.", "priority"), 1},
	nic.StormWarnings:        {linkDesc("pause_storm_warnings_total", "Times that the NIC paused the switch for longer than its warning limit."), 1},
	nic.StormErrors:          {linkDesc("pause_storm_errors_total", "Times that the NIC paused the switch for so long that it turned pausing off."), 1},
}

// The sums are for the lean profile, which has no room for each priority.
var (
	allFramesDesc = portDesc("all_pause_frames_total", "Pause and PFC frames, over both directions and all priorities.")
	allPausedDesc = portDesc("all_paused_seconds_total", "Time paused, added up over both directions and all priorities.")
	pauseSums     = map[nic.Kind]*prometheus.Desc{
		nic.LinkFrames: allFramesDesc, nic.PriorityFrames: allFramesDesc, nic.LinkMicroseconds: allPausedDesc, nic.PriorityMicroseconds: allPausedDesc,
	}
)

var netdevStatDesc = portDesc("netdev_stat", "An ethtool statistic of the physical interface, in the driver's spelling and unit.", "netdev", "stat")

func linkDesc(name, help string, labels ...string) *prometheus.Desc {
	return portDesc(name, help, append([]string{"netdev", "direction"}, labels...)...)
}

// PauseCollector exports pause frames and PFC of the physical NICs under Ethernet ports.
type PauseCollector struct {
	scraper
	statistics func(netdev string) (map[string]uint64, error)
}

// NewPause returns the collector of pause frames and PFC.
func NewPause(logger *slog.Logger, opts Options) *PauseCollector {
	return &PauseCollector{newScraper(logger, opts), nic.NewCache(nic.Statistics).Statistics}
}

// Update sends the metrics of one scrape.
func (c *PauseCollector) Update(ctx context.Context, ch chan<- prometheus.Metric) error {
	_, err := c.eachDevice(ctx, ch, "pauses", c.readDevice)
	return err
}

func (c *PauseCollector) readDevice(device string, publish func(findings)) {
	ports, failed := c.fs.PortNumbers(device)
	publish(findings{failed: failed})
	for _, port := range ports {
		if netdev := c.fs.EthernetNetdev(device, port); netdev != "" {
			c.readPort(label(device), strconv.Itoa(port), c.fs.Physical(netdev), publish)
		}
	}
}

// readPort gives no sums if a NIC could not be read, since they would seem to have been reset.
func (c *PauseCollector) readPort(device, port string, nics []string, publish func(findings)) {
	sums, whole := map[*prometheus.Desc]float64{}, true
	for _, netdev := range nics {
		found := c.readNIC(device, port, netdev, sums)
		whole = whole && len(found.failed) == 0
		publish(found)
	}
	if !whole {
		return
	}
	var out findings
	for desc, sum := range sums {
		out.counter(desc, sum, device, port)
	}
	publish(out)
}

func (c *PauseCollector) readNIC(device, port, netdev string, sums map[*prometheus.Desc]float64) (out findings) {
	stats, err := c.statistics(netdev)
	if err != nil {
		out.failed = append(out.failed, &fs.PathError{Op: "interface", Path: netdev, Err: err})
	}
	for _, p := range nic.Pauses(stats) {
		labels := []string{device, port, netdev, string(p.Direction)}
		if p.Priority != nic.NoPriority {
			labels = append(labels, strconv.Itoa(p.Priority))
		}
		m := pauseMetrics[p.Kind]
		out.counter(m.desc, float64(p.Value)/m.perUnit, labels...)
		if sum := pauseSums[p.Kind]; sum != nil {
			sums[sum] += float64(p.Value) / m.perUnit
		}
	}
	if c.opts.NetdevStats == nil {
		return out
	}
	for name, value := range stats {
		if utf8.ValidString(name) && c.opts.NetdevStats.MatchString(name) {
			// Untyped, because ethtool does not tell counters from gauges.
			out.metrics = append(out.metrics, prometheus.MustNewConstMetric(netdevStatDesc, prometheus.UntypedValue, float64(value), device, port, netdev, name))
		}
	}
	return out
}
