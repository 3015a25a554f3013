package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
)

// View is what one round concludes. It is never changed once it is published.
type View struct {
	// Time is when the round began.
	Time time.Time
	Took time.Duration
	// Suspects has the switches first, then the links, and then the ports.
	Suspects []Suspect
	// Explained has the ports that their hosts find lossy, where a named link is the cause.
	Explained []fabric.Endpoint
	Hosts     []Host
	// Incidents has those that last first, and then the latest to begin.
	Incidents []Incident
	Sight     links.Sight
	// KnownLinks counts those that subnet files list, whether or not a flow crosses them.
	KnownLinks int
	Networks   []links.Network
	// SwitchNames has, by ID, those that reverse DNS gives.
	SwitchNames map[string]string
	Problems    []string
	// Unlisted has the names that it was narrowed to, and that stand for no host.
	Unlisted []string
}

// Host is one entry of the list.
type Host struct {
	// Name is its own once it has told it, and Target as it is listed.
	Name   string    `json:"host"`
	Target string    `json:"target"`
	Page   string    `json:"page"`
	Rack   string    `json:"rack,omitempty"`
	State  HostState `json:"state"`
	// Problem says why it does not report.
	Problem     string `json:"problem,omitempty"`
	Maintenance bool   `json:"maintenance,omitempty"`
	// MissingPorts counts those that expect calls for, and that it lacks.
	MissingPorts int                  `json:"missing_ports,omitempty"`
	Ports        []fabric.PortVerdict `json:"ports"`

	listedName string
	incidents  []fabric.Incident
}

// addHosts is called with the lock held.
func (f *Fleet) addHosts(v *View, reports []fabric.Report) {
	byName := make(map[string]*fabric.Report, len(reports))
	for i := range reports {
		byName[reports[i].Host] = &reports[i]
	}
	calls := f.client.Load()
	v.Hosts = make([]Host, len(f.members))
	for i, m := range f.members {
		h := Host{
			Name: cmp.Or(m.name, m.key()), Target: m.key(), Page: calls.url(m.Target, "/").String(), Rack: m.Labels.Get("rack"), State: Reporting,
			Maintenance: maintenance.Labelled(m.Labels.Map()), Ports: []fabric.PortVerdict{}, listedName: m.Target.Host, incidents: m.incidents,
		}
		if m.miss != nil {
			h.State, h.Problem = m.miss.State, m.miss.Text
		} else if r := byName[m.name]; r != nil {
			h.Rack, h.Maintenance, h.MissingPorts = cmp.Or(h.Rack, r.Rack), h.Maintenance || r.Maintenance != nil, r.MissingPorts
			h.Ports = f.placed(r.Ports)
		}
		v.Hosts[i] = h
	}
	v.KnownLinks = f.files.site.Links()
}

// placed gives ports the switch ports that the subnet files know of, where their own hosts know none.
func (f *Fleet) placed(ports []fabric.PortVerdict) []fabric.PortVerdict {
	if !slices.ContainsFunc(ports, func(p fabric.PortVerdict) bool { return p.Link != nil }) && ports != nil {
		return ports
	}
	ports = append([]fabric.PortVerdict{}, ports...)
	for i := range ports {
		p := &ports[i]
		if p.Link != nil && p.SwitchPort == "" {
			p.Switch, p.SwitchPort = f.files.site.Place(p.Link.GUID)
		}
		p.Link = nil
	}
	return ports
}

// Count counts the hosts in a state.
func (v *View) Count(state HostState) (n int) {
	for i := range v.Hosts {
		if v.Hosts[i].State == state {
			n++
		}
	}
	return n
}

// Health is the answer to "is the fabric healthy?".
type Health string

// The answers.
const (
	Healthy Health = "healthy"
	Faulty  Health = "faulty"
	// Troubled means that some pairs fail or some ports are missing, and nothing is named for it.
	Troubled Health = "troubled"
	// Partial means that nothing is wrong where there is evidence, and some hosts or ports give none.
	Partial Health = "partial"
	Unseen  Health = "unknown"
)

// Tally counts what decides the Health. Hosts in maintenance are left out.
type Tally struct {
	Suspects, UnexplainedPairs               int
	SilentHosts                              int
	JudgedPorts, UnjudgedPorts, MissingPorts int
}

// Tally counts.
func (v *View) Tally() Tally {
	t := Tally{SilentHosts: len(v.Unlisted)}
	for _, s := range v.Suspects {
		if !s.Maintenance {
			t.Suspects++
		}
	}
	for _, i := range v.Incidents {
		if i.Kind == OfPair && !i.Maintenance {
			t.UnexplainedPairs++
		}
	}
	for _, h := range v.Hosts {
		if h.Maintenance || h.State == Duplicate {
			continue
		}
		if h.State != Reporting {
			t.SilentHosts++
		}
		t.MissingPorts += max(h.MissingPorts, 0)
		for _, p := range h.Ports {
			if p.Healthy == nil {
				t.UnjudgedPorts++
			} else {
				t.JudgedPorts++
			}
		}
	}
	return t
}

// Health is never Healthy without fresh evidence from every port.
func (t Tally) Health() Health {
	switch {
	case t.Suspects > 0:
		return Faulty
	case t.UnexplainedPairs+t.MissingPorts > 0:
		return Troubled
	case t.JudgedPorts == 0:
		return Unseen
	case t.SilentHosts+t.UnjudgedPorts > 0:
		return Partial
	}
	return Healthy
}
