package dashboards_test

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// shape is a simulated fleet. Host hN is scraped as iN, and its ports are d0/1, d1/1 and so on, each on a rail of its own.
type shape struct {
	hosts, ports int
	rackSize     int // 0 is no rack labels
}

type simPort struct {
	host, device    int
	up, gone, stuck bool
	rate, lanes     float64
	load            float64
}

type simPair struct {
	from, to, device int
	small, mtu       float64 // the shares lost
	paths            float64
	reason           string // why it fails, or has no verdict
	unreachable      bool
	rtt, bandwidth   float64
}

// moment is the fleet at one scrape. It starts healthy, and a case breaks it.
type moment struct {
	shape
	*recorder
	now      time.Duration
	port     [][]*simPort
	pairs    []*simPair
	unseen   map[int]bool // hosts that are not scraped
	untested map[int]bool // hosts whose pairs have no series
}

func (s shape) healthy(r *recorder, now time.Duration) *moment {
	m := &moment{shape: s, recorder: r, now: now, port: make([][]*simPort, s.hosts), unseen: map[int]bool{}, untested: map[int]bool{}}
	for h := range s.hosts {
		for d := range s.ports {
			m.port[h] = append(m.port[h], &simPort{host: h, device: d, up: true, rate: 50e9, lanes: 16})
			for _, to := range s.neighbours(h) {
				p := &simPair{from: h, to: to, device: d, rtt: 2e-6, bandwidth: 48e9}
				if s.scope(p) == "cross_rack" {
					p.rtt = 5e-6
				}
				m.pairs = append(m.pairs, p)
			}
		}
	}
	return m
}

// neighbours gives up to eight: with racks, three in the host's own and one in each of four others.
func (s shape) neighbours(h int) (to []int) {
	if s.rackSize == 0 {
		for i := 1; i <= min(8, s.hosts-1); i++ {
			to = append(to, (h+i)%s.hosts)
		}
		return to
	}
	for i := 1; i <= min(3, s.rackSize-1); i++ {
		to = append(to, h-h%s.rackSize+(h+i)%s.rackSize)
	}
	for i := 1; i <= min(4, s.hosts/s.rackSize-1); i++ {
		to = append(to, (h+i*s.rackSize)%s.hosts)
	}
	return to
}

func (s shape) scope(p *simPair) string {
	switch {
	case s.rackSize == 0:
		return ""
	case p.from/s.rackSize == p.to/s.rackSize:
		return "rack"
	}
	return "cross_rack"
}

func (m *moment) after(d time.Duration) bool { return m.now >= d }

func (m *moment) during(from, to time.Duration) bool { return m.now >= from && m.now < to }

// each changes the pairs that match.
func (m *moment) each(match func(*simPair) bool, change func(*simPair)) {
	for _, p := range m.pairs {
		if match(p) {
			change(p)
		}
	}
}

// at matches the pairs at either end of which a host's first port is.
func at(host int) func(*simPair) bool {
	return func(p *simPair) bool { return p.device == 0 && (p.from == host || p.to == host) }
}

func everywhere(*simPair) bool { return true }

func losing(share float64) func(*simPair) { return func(p *simPair) { p.small, p.mtu = share, share } }

func failing(reason string) func(*simPair) { return func(p *simPair) { p.reason = reason } }

func silence(p *simPair) { p.small, p.mtu, p.reason = 1, 1, "no_answer" }

func (m *moment) down(host, device int) {
	m.port[host][device].up = false
	m.each(func(p *simPair) bool { return p.device == device && (p.from == host || p.to == host) }, failing("port_down"))
}

func (m *moment) powerOff(host int) {
	m.unseen[host] = true
	m.each(func(p *simPair) bool { return p.to == host }, func(p *simPair) { p.reason, p.unreachable = "agent_unreachable", true })
}

// gauge and counter add a series of a host. The labels are written as a=b.
func (m *moment) gauge(host int, name, labels string, value float64) {
	if !m.unseen[host] {
		m.set(series(host, name, labels), value)
	}
}

func (m *moment) counter(host int, name, labels string, perSecond float64) {
	if key := series(host, name, labels); !m.unseen[host] {
		m.totals[key] += perSecond * m.step.Seconds()
		m.set(key, m.totals[key])
	}
}

func series(host int, name, labels string) string {
	return name + braces(fmt.Sprintf("job=fabric instance=i%d %s", host, labels))
}

func braces(labels string) string {
	var parts []string
	for _, label := range strings.Fields(labels) {
		if key, value, _ := strings.Cut(label, "="); value != "" {
			parts = append(parts, key+"="+strconv.Quote(value))
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

func bit(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

func (m *moment) export() {
	for h := range m.hosts {
		m.set(series(h, "up", ""), bit(!m.unseen[h]))
		rack := ""
		if m.rackSize > 0 {
			rack = fmt.Sprint("r", h/m.rackSize)
		}
		m.gauge(h, "fabric_host_info", fmt.Sprintf("peer=h%d host_rack=%s", h, rack), 1)
		m.gauge(h, "fabric_module_info", "module=ping test=ping", 1)
		m.gauge(h, "fabric_mesh_peers", "", float64(m.hosts-1))
		m.gauge(h, "fabric_collector_success", "collector=ports", 1)
		for _, p := range m.port[h] {
			m.exportPort(p)
		}
	}
	for _, p := range m.pairs {
		if !m.untested[p.from] && !m.port[p.from][p.device].gone && !m.port[p.to][p.device].gone {
			m.exportPair(p)
		}
	}
}

func (m *moment) exportPort(p *simPort) {
	if p.gone {
		return
	}
	device := fmt.Sprint("device=d", p.device)
	if m.gauge(p.host, "fabric_device_responsive", device, bit(!p.stuck)); p.stuck {
		return
	}
	port := device + " port=1"
	m.gauge(p.host, "fabric_device_pcie_width_lanes", device, p.lanes)
	m.gauge(p.host, "fabric_port_info", fmt.Sprintf("%s rail=rail%d link_layer=Ethernet", port, p.device), 1)
	m.gauge(p.host, "fabric_port_up", port, bit(p.up))
	m.counter(p.host, "fabric_port_transmit_bytes_total", port, p.load*p.rate)
	if p.up {
		m.gauge(p.host, "fabric_port_rate_bytes_per_second", port, p.rate)
	}
}

func (m *moment) pairLabels(p *simPair, module string) string {
	return fmt.Sprintf("module=%s scope=%s device=d%d port=1 peer=h%d peer_device=d%[3]d peer_port=1", module, m.scope(p), p.device, p.to)
}

func (m *moment) exportPair(p *simPair) {
	ping := m.pairLabels(p, "ping")
	if p.device == 0 {
		m.gauge(p.from, "fabric_peer_unreachable", fmt.Sprint("peer=h", p.to), bit(p.unreachable))
	}
	reason := p.reason
	if reason == "" && p.small+p.mtu > 0.02 {
		reason = "threshold"
	}
	if reason != "" {
		m.counter(p.from, "fabric_probe_failures_total", ping+" side=peer reason="+reason, 1)
	}
	switch reason {
	case "", "threshold", "no_answer", "port_down", "corrupt":
		m.gauge(p.from, "fabric_probe_success", ping, bit(reason == ""))
	}
	pings := 5 * bit(p.reason == "" || p.reason == "no_answer")
	for size, lost := range map[string]float64{"small": p.small, "mtu": p.mtu} {
		m.counter(p.from, "fabric_probe_pings_total", ping+" size="+size, pings)
		m.counter(p.from, "fabric_probe_pings_lost_total", ping+" size="+size, pings*lost)
	}
	if p.paths > 0 {
		m.gauge(p.from, "fabric_probe_paths_failing", ping, p.paths)
	}
	if p.reason == "" {
		m.gauge(p.from, "fabric_probe_rtt_seconds", ping+" quantile=0.5", p.rtt)
	}
}

// measureBandwidth adds a heavy module, write_bw, to every pair.
func (m *moment) measureBandwidth() {
	for _, p := range m.pairs {
		m.gauge(p.from, "fabric_probe_success", m.pairLabels(p, "write_bw"), 1)
		m.gauge(p.from, "fabric_probe_bandwidth_bytes_per_second", m.pairLabels(p, "write_bw"), p.bandwidth)
	}
}

// recorder keeps each series' samples.
type recorder struct {
	step    time.Duration
	index   int
	samples map[string]map[int]float64
	totals  map[string]float64
}

func (r *recorder) set(series string, value float64) {
	if r.samples[series] == nil {
		r.samples[series] = map[int]float64{}
	}
	r.samples[series][r.index] = value
}

// values writes a series as promtool reads it. One that leaves a scrape goes stale, as in Prometheus.
func (r *recorder) values(series string) string {
	words := make([]string, r.index)
	for i := range words {
		value, present := r.samples[series][i]
		if _, before := r.samples[series][i-1]; present {
			words[i] = strconv.FormatFloat(value, 'f', -1, 64)
		} else if before && !strings.HasPrefix(series, "fabric:") { // rules go on with a recorded series
			words[i] = "stale"
		} else {
			words[i] = "_"
		}
	}
	return strings.Join(words, " ")
}
