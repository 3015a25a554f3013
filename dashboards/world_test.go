package dashboards_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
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
	// cause is its daemon's verdict, and alarm any further labels of that.
	cause, alarm string
	figure       float64
}

type simPair struct {
	from, to, device int
	lost             float64 // the share of pings
	reason           string  // why it fails, or has no verdict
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
	old      map[int]bool // hosts of the first release, which have no series of a verdict
	rack     func(host int) string
}

func (s shape) healthy(r *recorder, now time.Duration) *moment {
	m := &moment{shape: s, recorder: r, now: now, port: make([][]*simPort, s.hosts), unseen: map[int]bool{}, untested: map[int]bool{}, old: map[int]bool{}}
	m.rack = func(host int) string {
		if s.rackSize == 0 {
			return ""
		}
		return fmt.Sprint("r", host/s.rackSize)
	}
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

func losing(share float64) func(*simPair) { return func(p *simPair) { p.lost = share } }

func failing(reason string) func(*simPair) { return func(p *simPair) { p.reason = reason } }

func silence(p *simPair) { p.lost, p.reason = 1, "no_answer" }

func (m *moment) down(host, device int) {
	m.port[host][device].up = false
	m.judge(host, device, "down", 0, "")
	m.each(func(p *simPair) bool { return p.device == device && (p.from == host || p.to == host) }, failing("port_down"))
}

// began is the start of every fault, as a label. Its spaces are written as underscores.
const began = "since=2027-01-04_09:00:00_UTC"

// judge has a daemon find its own port at fault.
func (m *moment) judge(host, device int, cause string, figure float64, labels string) {
	p := m.port[host][device]
	p.cause, p.figure, p.alarm = cause, figure, labels
}

// lose has a host's first port lose pings, and its daemon say so.
func (m *moment) lose(host int, cause string, share float64) {
	m.each(at(host), losing(share))
	m.judge(host, 0, cause, share, "direction=in")
}

func (m *moment) powerOff(host int) {
	m.unseen[host] = true
	m.each(func(p *simPair) bool { return p.to == host }, func(p *simPair) { p.reason, p.unreachable = "agent_unreachable", true })
}

var addedLater = regexp.MustCompile(`^fabric_(alarm_|host_probed|host_judged|port_rtt|port_few|port_peers|probe_trouble|probe_fault)`)

// gauge and counter add a series of a host. The labels are written as a=b.
func (m *moment) gauge(host int, name, labels string, value float64) {
	if !m.unseen[host] && (!m.old[host] || !addedLater.MatchString(name)) {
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
			if slices.Contains([]string{"since", "shared_with", "evidence", "mapped"}, key) {
				value = strings.ReplaceAll(value, "_", " ")
			}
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

// about gives the labels by which an alarm names a port.
func (m *moment) about(host, device int) string {
	return fmt.Sprintf("peer=h%d peer_rack=%s rail=rail%d device=d%[3]d port=1 ", host, m.rack(host), device)
}

// export gives the series of the lean profile.
func (m *moment) export() {
	from := map[*simPort][]*simPair{}
	for _, p := range m.pairs {
		if own := m.port[p.from][p.device]; !m.untested[p.from] && !own.gone && !m.port[p.to][p.device].gone {
			from[own] = append(from[own], p)
			m.exportPair(p)
		}
	}
	for h := range m.hosts {
		m.set(series(h, "up", ""), bit(!m.unseen[h]))
		m.gauge(h, "fabric_host_info", fmt.Sprintf("peer=h%d host_rack=%s", h, m.rack(h)), 1)
		m.gauge(h, "fabric_mesh_peers", "", float64(m.hosts-1))
		m.gauge(h, "fabric_collector_success", "collector=ports", 1)
		m.gauge(h, "fabric_host_probed_peers", fmt.Sprint("peer=h", h), float64(len(m.neighbours(h)))*bit(!m.untested[h]))
		m.gauge(h, "fabric_host_judged_pairs", fmt.Sprint("peer=h", h), float64(len(from[m.port[h][0]])))
		broken := 0.0
		for _, p := range m.port[h] {
			m.exportPort(p)
			m.summarize(p, from[p])
			broken += bit(p.cause != "")
		}
		if broken > 1 {
			m.gauge(h, "fabric_alarm_failing_ports_ratio", fmt.Sprintf("peer=h%d peer_rack=%s", h, m.rack(h)), broken/float64(m.ports))
		}
	}
}

// summarize gives what a daemon makes of a port's pairs.
func (m *moment) summarize(own *simPort, pairs []*simPair) {
	port := fmt.Sprintf("device=d%d port=1 ", own.device)
	times, across, busy := map[string][]float64{}, 0.0, 0.0
	for _, p := range pairs {
		if p.reason == "" {
			times[m.scope(p)] = append(times[m.scope(p)], p.rtt)
		}
		across += bit(m.scope(p) == "cross_rack") * (2*bit(p.lost > 0) - 1)
		busy += bit(m.port[p.to][p.device].load > 0.2)
	}
	for scope, values := range times {
		slices.Sort(values)
		m.gauge(own.host, "fabric_port_rtt_seconds", port+"module=ping scope="+scope, values[len(values)/2])
	}
	if len(pairs) < 3 {
		m.gauge(own.host, "fabric_port_few_pairs", port+"module=ping", float64(len(pairs)))
	}
	if across > 0 {
		m.gauge(own.host, "fabric_alarm_port_cut_off", m.about(own.host, own.device), 1)
	}
	if busy > 0 && 2*busy >= float64(len(pairs)) {
		m.gauge(own.host, "fabric_port_peers_busy", port, 1)
	}
}

func (m *moment) exportPort(p *simPort) {
	if p.cause != "" {
		m.gauge(p.host, "fabric_alarm_port_fault", fmt.Sprint(m.about(p.host, p.device), began, " cause=", p.cause, " ", p.alarm), p.figure)
	}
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

// exportPair gives nothing for a pair that is sound.
func (m *moment) exportPair(p *simPair) {
	ping := fmt.Sprint(m.pairLabels(p, "ping"), " prober=h", p.from)
	own, far := m.port[p.from][p.device], m.port[p.to][p.device]
	if p.unreachable && slices.ContainsFunc(m.port[p.from], func(p *simPort) bool { return p.up }) {
		m.gauge(p.from, "fabric_alarm_peer_unreachable", fmt.Sprintf("peer=h%d peer_rack=%s prober=h%d", p.to, m.rack(p.to), p.from), 1)
	}
	if far.cause != "" && own.cause == "" {
		m.gauge(p.from, "fabric_alarm_peer_port_fault", fmt.Sprint(m.about(p.to, p.device), began, " cause=", far.cause, " ", far.alarm, " prober=h", p.from), far.figure)
	}
	switch {
	case p.reason == "port_down":
		m.gauge(p.from, "fabric_probe_fault", ping+" cause=failed", 1)
	case p.lost > 0:
		m.gauge(p.from, "fabric_probe_fault", ping+" cause="+cmp.Or(p.reason, "loss"), p.lost)
	case p.reason != "":
		m.gauge(p.from, "fabric_probe_trouble", ping+" state=untested side=peer reason="+p.reason, 1)
	}
}

// measureBandwidth adds a heavy module, write_bw, to every pair.
func (m *moment) measureBandwidth() {
	for _, p := range m.pairs {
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
		} else if before {
			words[i] = "stale"
		} else {
			words[i] = "_"
		}
	}
	return strings.Join(words, " ")
}
