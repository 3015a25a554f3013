package simfleet

import (
	"net/netip"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Step is the clock's, and the default interval of pings.
const Step = 100 * time.Millisecond

const stepsInSecond = int(time.Second / Step)

var epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// Fleet runs the default modules on every host, ping by ping.
type Fleet struct {
	network
	steps int
	hosts []*host
	lines []*line
	ends  map[*Port]*end
}

type host struct {
	monitor *fabric.Monitor
	ends    []*end
	lines   []*line
	// skew is how many steps its clock is ahead.
	skew    int
	stopped bool
}

// end is a port, with what its daemon keeps about it.
type end struct {
	*Port
	host     *host
	old      bool
	account  uint64
	incoming []*line
	// blockedSteps counts those for which its sends have not completed.
	blockedSteps   int
	bytes, damaged float64
	down           bool // as its daemon was last told
}

// New returns a fleet whose daemons have just started.
func New(o Options) *Fleet {
	f := &Fleet{network: newNetwork(o), ends: map[*Port]*end{}}
	// Most fleets keep their clocks in step. Every other seed does not.
	inStep := o.Seed%2 == 0
	racks := map[string]string{}
	for number := range o.Hosts {
		h := &host{monitor: fabric.NewMonitor()}
		if !inStep {
			h.skew = f.random.IntN(stepsInSecond)
		}
		for rail := range f.Rails {
			p := f.Port(number, rail)
			f.ends[p] = &end{Port: p, host: h, old: f.isOld(p)}
			h.ends = append(h.ends, f.ends[p])
		}
		name := h.ends[0].Host
		racks[name] = f.rackLabel(number)
		h.monitor.SetHost(fabric.Host{Name: name, RackOf: func(listed string) string { return racks[listed] }})
		h.setPorts()
		f.hosts = append(f.hosts, h)
	}
	modules := config.Default().Modules
	for _, pair := range f.pairs {
		from, to := f.ends[pair[0]], f.ends[pair[1]]
		l := &line{from: from, to: to, next: f.random.IntN(2 * spec.DefaultFlows), turn: f.random.IntN(30)}
		l.window.Directed = !to.old
		add := func(m config.Module) *fabric.Pair {
			s := m.Spec
			s.Device, s.Port = spec.Some(from.Device), spec.Some(1)
			if o.MaxLoss > 0 && s.Test == spec.Ping {
				s.MaxLoss = spec.Some(o.MaxLoss)
			}
			return from.host.monitor.Add(m.Name, s, spec.Target{Host: to.Host, Port: spec.DefaultPort}, m.Interval)
		}
		l.ping, l.test = add(modules["ping"]), add(modules["read_lat"])
		f.lines, from.host.lines, to.incoming = append(f.lines, l), append(from.host.lines, l), append(to.incoming, l)
	}
	for _, h := range f.hosts {
		peers := map[spec.Target]string{}
		for _, l := range h.lines {
			peers[l.ping.Target] = racks[l.to.Host]
		}
		h.monitor.SetRacks(racks[h.ends[0].Host], peers)
	}
	return f
}

func (h *host) setPorts() {
	ports := make([]spec.Port, len(h.ends))
	for i, e := range h.ends {
		ports[i], e.down = e.describe(), e.Fault.Down
	}
	h.monitor.SetPorts(ports, nil)
}

// Now is the virtual time.
func (f *Fleet) Now() time.Time { return epoch.Add(time.Duration(f.steps) * Step) }

// SetStopped kills a host's daemon, or lets it answer again.
func (f *Fleet) SetStopped(host int, stopped bool) {
	h := f.hosts[host]
	h.stopped = stopped
	// A new daemon knows no token of the old one's, so the pings that were under way count for nothing.
	for _, l := range f.lines {
		if l.from.host == h || l.to.host == h {
			l.pending = l.pending[:0]
		}
	}
}

// Stopped reports whether a host's daemon is.
func (f *Fleet) Stopped(host int) bool { return f.hosts[host].stopped }

// Loss is the chance that a packet between two ports that are up is lost.
func (f *Fleet) Loss(from, to *Port, full bool, flow int) float64 {
	return to.Fault.loses(to.Fault.In, full, flow) + f.pathLoss(from, to) + from.Fault.loses(from.Fault.Out, full, flow)
}

// Run lets time pass.
func (f *Fleet) Run(d time.Duration) {
	for range d / Step {
		f.step()
	}
}

// RunUntil lets time pass until done, for at most limit. It returns the time that it took.
func (f *Fleet) RunUntil(limit time.Duration, done func() bool) (took time.Duration, ok bool) {
	for ; took < limit; took += Step {
		if f.step(); done() {
			return took + Step, true
		}
	}
	return took, false
}

// RunAWhile lets about that much time pass, and ends at a random point of a second.
func (f *Fleet) RunAWhile(d time.Duration) {
	f.Run(d + time.Duration(f.random.IntN(stepsInSecond))*Step)
}

func (f *Fleet) step() {
	f.forecast(time.Duration(f.steps)*Step, Step)
	f.steps++
	now := f.Now()
	for _, h := range f.hosts {
		for _, e := range h.ends {
			e.count()
			if e.down != e.Fault.Down {
				h.setPorts()
			}
		}
	}
	for _, l := range f.lines {
		f.send(l, now)
	}
	for _, h := range f.hosts {
		second, phase := (f.steps+h.skew)/stepsInSecond, (f.steps+h.skew)%stepsInSecond
		switch {
		case h.stopped:
		case phase == 0:
			for _, l := range h.lines {
				l.report(now)
				if second%30 == l.turn {
					f.runTest(l, now)
				}
			}
		case phase == 1:
			h.judge(now)
		case phase == 5 && second%2 == 0:
			for _, e := range h.ends {
				h.monitor.Read(e.PortID(), fabric.Reading{Sent: spec.Some(e.bytes), Received: spec.Some(e.bytes), Damaged: spec.Some(e.damaged)}, now)
			}
		}
	}
}

// count moves the port's counters on by a step.
func (e *end) count() {
	bytes := e.weather.load * LinkRate * Step.Seconds()
	e.bytes += bytes
	if e.Fault.Physical {
		e.damaged += e.Fault.In * bytes / 4096
	}
	e.blockedSteps++
	if !e.Fault.Blocked {
		e.blockedSteps = 0
	}
}

// blocked reports whether its daemon has noticed that its sends do not complete.
func (e *end) blocked() bool { return e.blockedSteps > 2*stepsInSecond }

func (h *host) judge(now time.Time) {
	var news []fabric.Hearsay
	for _, l := range h.lines {
		if l.heardByProber != 0 {
			news = append(news, fabric.Hearsay{Port: l.from.PortID(), Peer: l.to.Endpoint, Account: l.heardByProber})
			l.heardByProber = 0
		}
	}
	for _, e := range h.ends {
		for _, l := range e.incoming {
			if l.heardByResponder != 0 {
				n := l.from.Port.host
				news = append(news, fabric.Hearsay{
					Port: e.PortID(), Peer: l.from.Endpoint, Account: l.heardByResponder, Listed: l.from.Host, Tally: l.told.tally().Reverse(),
					Caller: netip.AddrFrom4([4]byte{198, 18, byte(n >> 8), byte(n)}),
				})
				l.heardByResponder, l.told = 0, totals{}
			}
		}
	}
	h.monitor.Hear(news, now)
	accounts := h.monitor.Judge(now).Accounts
	for _, e := range h.ends {
		if !e.old {
			e.account = accounts[e.PortID()]
		}
	}
}

// Monitor returns what a host concludes with.
func (f *Fleet) Monitor(host int) *fabric.Monitor { return f.hosts[host].monitor }

// Verdict returns what a port's own host concludes about it.
func (f *Fleet) Verdict(p *Port) fabric.PortVerdict {
	r, _ := f.Monitor(p.host).Verdicts(f.Now())
	return r.Ports[p.rail]
}

// Report returns that of a port's host.
func (f *Fleet) Report(p *Port) fabric.Report { return f.Monitor(p.host).Report(f.Now()) }

// Reports returns those of all hosts that give one.
func (f *Fleet) Reports() (reports []fabric.Report) {
	for _, h := range f.hosts {
		if !h.stopped && !h.ends[0].old {
			reports = append(reports, h.monitor.Report(f.Now()))
		}
	}
	return reports
}

// EverBlamed returns the incidents that hosts have had with their own ports, apart from those of some.
func (f *Fleet) EverBlamed(except ...*Port) (incidents []fabric.Incident) {
	excepted := map[fabric.Endpoint]bool{}
	for _, p := range except {
		excepted[p.Endpoint] = true
	}
	for _, r := range f.Reports() {
		for _, i := range r.Incidents {
			if i.Subject == fabric.OwnPort && !excepted[i.Endpoint] {
				incidents = append(incidents, i)
			}
		}
	}
	return incidents
}
