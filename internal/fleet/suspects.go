package fleet

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
)

// Kind is what a suspect or an incident is.
type Kind string

// The kinds. Only an incident is of a pair.
const (
	OfSwitch Kind = "switch"
	OfLink   Kind = "link"
	OfPort   Kind = "port"
	OfPair   Kind = "pair"
)

// Suspect is a faulty switch, link or port.
type Suspect struct {
	Kind Kind `json:"kind"`
	// Where names it for a person.
	Where  string `json:"where"`
	Switch string `json:"switch,omitempty"`
	// Links has a switch's lossy links. For the other kinds, Links and Ports have all that cannot be told apart.
	Links []Link `json:"links,omitempty"`
	Ports []Port `json:"ports,omitempty"`
	fabric.Fault
	Since time.Time `json:"since"`
	Rack  string    `json:"rack,omitempty"`
	Rail  string    `json:"rail,omitempty"`
	// Evidence is set for a switch or a link.
	Evidence *Evidence `json:"evidence,omitempty"`
	// Witnesses has the hosts that name a port which has no verdict of its own.
	Witnesses   []string `json:"witnesses,omitempty"`
	Maintenance bool     `json:"maintenance,omitempty"`

	// SwitchID is as in the View's networks.
	SwitchID string `json:"-"`
	// hosts has those that it affects.
	hosts []string
}

// Evidence is as [links.Evidence].
type Evidence struct {
	Flows      int `json:"lossy_flows"`
	CleanFlows int `json:"clean_flows"`
	Lost       int `json:"lost_packets"`
	Hosts      int `json:"hosts"`
}

// Link is one direction of a cable. An end is empty for a router that does not answer traces, and a port where it is not known.
type Link struct {
	From      string        `json:"from"`
	FromPort  string        `json:"from_port"`
	To        string        `json:"to"`
	ToPort    string        `json:"to_port"`
	LossRatio float64       `json:"loss_ratio"`
	Errors    fabric.Errors `json:"errors,omitempty"`

	// FromID and ToID are as in the View's networks.
	FromID, ToID string `json:"-"`
}

func (l Link) String() string {
	end := func(name, port string) string {
		return strings.TrimSpace(cmp.Or(name, "a router that does not answer traces") + " " + port)
	}
	return end(l.From, l.FromPort) + " → " + end(l.To, l.ToPort)
}

// Port is a host's port, with its cable and the physical evidence where those are known.
type Port struct {
	fabric.Endpoint
	fabric.Place
	fabric.Clues
}

func (f *Fleet) addSuspects(v *View, findings links.Findings) {
	hosts := make(map[string]*Host, len(v.Hosts))
	for i := range v.Hosts {
		if h := &v.Hosts[i]; hosts[h.Name] == nil || h.State == Reporting {
			hosts[h.Name] = h
		}
	}
	for _, s := range findings.Suspects {
		v.Suspects = append(v.Suspects, f.linkSuspect(s, hosts))
	}
	for _, s := range findings.Ports {
		v.Suspects = append(v.Suspects, portSuspect(s, hosts))
	}
	v.Networks, v.SwitchNames = findings.Topology.Networks, map[string]string{}
	for address, entry := range f.names.known {
		if entry.name != "" {
			v.SwitchNames[address] = entry.name
		}
	}
}

func (f *Fleet) linkSuspect(found links.Suspect, hosts map[string]*Host) Suspect {
	e := found.Evidence
	s := Suspect{
		Kind: OfLink, Fault: fabric.Fault{Cause: found.Cause, LossRatio: found.LossRatio}, Since: found.Since, Rack: found.Rack, Rail: found.Rail,
		Evidence: &Evidence{e.Flows, e.CleanFlows, e.Lost, len(e.Hosts)}, hosts: e.Hosts,
	}
	for _, l := range found.Links {
		link := Link{LossRatio: l.LossRatio, Errors: l.Errors, FromID: l.From.ID, ToID: l.To.ID}
		link.From, link.FromPort = f.names.ofEnd(l.From, f.files.site)
		link.To, link.ToPort = f.names.ofEnd(l.To, f.files.site)
		if link.FromPort == "" { // no flow crosses the link the other way, so no trace has shown this end
			link.FromPort = f.files.site.routers.PortFacing(link.From, addressOf(l.To))
		}
		s.Links = append(s.Links, link)
	}
	slices.SortFunc(s.Links, func(a, b Link) int { return strings.Compare(a.String(), b.String()) })
	for _, port := range found.Ports {
		described, _ := describePort(port, hosts)
		s.Ports = append(s.Ports, described)
	}
	const mostNamed = 3
	switch places := s.Places(); {
	case found.Switch.ID != "":
		s.Kind, s.Switch, s.SwitchID = OfSwitch, f.names.ofSwitch(found.Switch), found.Switch.ID
		s.Where = s.Switch
	case len(places) > mostNamed:
		s.Where = places[0] + " or " + phrase.Count(len(places)-1, "other place")
	default:
		s.Where = strings.Join(places, " or ")
	}
	return s
}

// Affects reports whether a host, by its own name, has the suspect's port, or flows that lose packets there.
func (s Suspect) Affects(host string) bool { return slices.Contains(s.hosts, host) }

// Places names the suspect's links and ports.
func (s Suspect) Places() (places []string) {
	for _, l := range s.Links {
		places = append(places, l.String())
	}
	for _, p := range s.Ports {
		places = append(places, p.String())
	}
	return places
}

func describePort(e fabric.Endpoint, hosts map[string]*Host) (p Port, rail string) {
	if h := hosts[e.Host]; h != nil {
		for _, v := range h.Ports {
			if v.ID() == e.PortID() {
				return Port{e, v.Place, v.Clues}, v.Rail
			}
		}
	}
	return Port{Endpoint: e}, ""
}

func portSuspect(found fabric.Suspect, hosts map[string]*Host) Suspect {
	s := Suspect{Kind: OfPort, Fault: found.Fault, Since: found.Since, Witnesses: found.Witnesses}
	for i, e := range found.Ports {
		port, rail := describePort(e, hosts)
		s.Ports, s.hosts = append(s.Ports, port), append(s.hosts, e.Host)
		if h := hosts[e.Host]; h != nil {
			s.Maintenance = s.Maintenance || h.Maintenance
			if i == 0 {
				s.Rack, s.Rail = h.Rack, rail
			}
		}
	}
	s.Where = strings.Join(s.Places(), " or ")
	return s
}
