package rds

import (
	"net/netip"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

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

// labelSet is built once for all the metrics that share it, such as a
// connection's. Labels are most of what a metric weighs.
type labelSet []*dto.LabelPair

// labelsFor suits any metric with the same label names as d. rdsinfo returns only valid UTF-8, as labels must be.
func labelsFor(d *prometheus.Desc, values ...string) labelSet {
	return prometheus.MakeLabelPairs(d, values)
}

// sample is a constant metric. It never changes, so concurrent scrapes can share it.
type sample struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	value  float64
	labels labelSet
}

func (m *sample) Desc() *prometheus.Desc { return m.desc }

func (m *sample) Write(out *dto.Metric) error {
	out.Label = m.labels
	if m.kind == prometheus.CounterValue {
		out.Counter = &dto.Counter{Value: &m.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &m.value}
	}
	return nil
}

// series gathers the metrics of one read.
type series []sample

func (s *series) gauge(d *prometheus.Desc, value float64, labels labelSet) {
	*s = append(*s, sample{d, prometheus.GaugeValue, value, labels})
}

func (s *series) counter(d *prometheus.Desc, value float64, labels labelSet) {
	*s = append(*s, sample{d, prometheus.CounterValue, value, labels})
}

func (s *series) counters(rows []rdsinfo.Counter) {
	for name, same := range groupBy(rows, func(c *rdsinfo.Counter) string { return c.Name }) {
		switch name {
		case "ib_rx_total_frags", "ib_rx_total_incs":
			// UEK lowers these. They are gauges on mainline too, so that a fleet has one name for each.
			// A sum of per-CPU values that is read while they change can be just below 0.
			s.gauge(gaugeDesc, sum(same, func(c *rdsinfo.Counter) int64 { return int64(c.Value) }), labelsFor(counterDesc, name))
		default:
			s.counter(counterDesc, sum(same, func(c *rdsinfo.Counter) uint64 { return c.Value }), labelsFor(counterDesc, name))
		}
	}
}

// pair is what identifies a connection in every table. Its labels are empty where the kernel does not tell.
type pair struct {
	local, remote netip.Addr
	tos           rdsinfo.Optional[uint8]
}

func (p pair) labels(d *prometheus.Desc, more ...string) labelSet {
	tos := ""
	if p.tos.Valid {
		tos = strconv.Itoa(int(p.tos.Value))
	}
	return labelsFor(d, append([]string{address(p.local), address(p.remote), tos}, more...)...)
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
