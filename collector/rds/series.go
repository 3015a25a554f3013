package rds

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

var (
	supportedDesc    = desc("table_supported", "Whether this kernel, with the transports that it has loaded, has the table.", []string{"table"})
	tableSuccessDesc = desc("table_success", "Whether a supported table could be read.", []string{"table"})
	counterDesc      = desc("stat_total", "An RDS counter, in the kernel's spelling.", []string{"stat"})
	gaugeDesc        = desc("stat_value", "An RDS statistic that can fall, in the kernel's spelling.", []string{"stat"})
)

func desc(name, help string, labels []string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc("fabric_rds_"+name, help, slices.Concat(labels, more), nil)
}

// series gathers the metrics of one read. rdsinfo returns only valid UTF-8, so no label value is refused.
type series []prometheus.Metric

func (s *series) gauge(d *prometheus.Desc, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, labels...))
}

func (s *series) counter(d *prometheus.Desc, value float64, labels ...string) {
	*s = append(*s, prometheus.MustNewConstMetric(d, prometheus.CounterValue, value, labels...))
}

func (s *series) counters(rows []rdsinfo.Counter) {
	for name, same := range groupBy(rows, func(c *rdsinfo.Counter) string { return c.Name }) {
		switch name {
		case "ib_rx_total_frags", "ib_rx_total_incs":
			// UEK lowers these. They are gauges on mainline too, so that a fleet has one name for each.
			// A sum of per-CPU values that is read while they change can be just below 0.
			s.gauge(gaugeDesc, sum(same, func(c *rdsinfo.Counter) int64 { return int64(c.Value) }), name)
		default:
			s.counter(counterDesc, sum(same, func(c *rdsinfo.Counter) uint64 { return c.Value }), name)
		}
	}
}

// pair is what identifies a connection in every table. Its labels are empty where the kernel does not tell.
type pair struct {
	local, remote netip.Addr
	tos           rdsinfo.Optional[uint8]
}

func (p pair) labels(more ...string) []string {
	tos := ""
	if p.tos.Valid {
		tos = strconv.Itoa(int(p.tos.Value))
	}
	return append([]string{address(p.local), address(p.remote), tos}, more...)
}

func address(a netip.Addr) string {
	if !a.IsValid() {
		return ""
	}
	return a.String()
}

// groupBy gathers the rows that would have the same labels.
func groupBy[R any, K comparable](rows []R, key func(*R) K) map[K][]*R {
	groups := map[K][]*R{}
	for i := range rows {
		k := key(&rows[i])
		groups[k] = append(groups[k], &rows[i])
	}
	return groups
}

type number interface {
	uint16 | uint32 | uint64 | int64 | float64
}

func sum[R any, N number](rows []*R, field func(*R) N) (total float64) {
	for _, row := range rows {
		total += float64(field(row))
	}
	return total
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
