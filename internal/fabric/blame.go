package fabric

import (
	"maps"
	"slices"
	"time"
)

// Suspect is a port that is to blame, or two that cannot be told apart.
type Suspect struct {
	Ports []Endpoint
	// Fault's direction is as the first port sees it.
	Fault
	Since time.Time
	// Witnesses has the hosts that name a port which has no verdict of its own.
	Witnesses []string
}

// Blame names the faulty ports that some hosts' reports show, the gravest first.
//
// A port's own host judges it best. One without a verdict, as on a host of the first release, is
// blamed where most of the hosts that probe it find it failing. It takes two of them, unless there is only one report.
func Blame(reports []Report) []Suspect {
	var suspects []Suspect
	judged, named := map[Endpoint]bool{}, map[Endpoint]bool{}
	for _, r := range reports {
		for _, v := range r.Ports {
			port := EndpointAt(r.Host, v.ID())
			judged[port] = v.Healthy != nil
			if v.AtFault() {
				named[port] = true
				suspects = append(suspects, Suspect{Ports: []Endpoint{port}, Fault: v.Fault, Since: v.Since})
			}
		}
	}
	for _, s := range witnessed(reports, judged) {
		named[s.Ports[0]] = true
		suspects = append(suspects, s)
	}
	for _, r := range reports {
		for _, v := range r.Ports {
			// The other end may have been named alone, or with this one.
			if port := EndpointAt(r.Host, v.ID()); v.SharedWith != nil && !named[port] && !named[*v.SharedWith] {
				named[port] = true
				suspects = append(suspects, Suspect{Ports: []Endpoint{port, *v.SharedWith}, Fault: v.Fault, Since: v.Since})
			}
		}
	}
	slices.SortStableFunc(suspects, func(a, b Suspect) int {
		if a.Cause != b.Cause {
			return slices.Index(causes, a.Cause) - slices.Index(causes, b.Cause)
		}
		return a.Ports[0].Compare(b.Ports[0])
	})
	return suspects
}

// witnessed returns the ports without a verdict that their peers find failing.
func witnessed(reports []Report, judged map[Endpoint]bool) (suspects []Suspect) {
	accused := map[Endpoint]*Suspect{}
	for _, r := range reports {
		for _, f := range r.PeerFaults {
			if judged[f.Endpoint] {
				continue
			}
			s := accused[f.Endpoint]
			if s == nil {
				s = &Suspect{Ports: []Endpoint{f.Endpoint}, Since: f.Since}
				accused[f.Endpoint] = s
			}
			if f.Cause.Graver(s.Cause) {
				s.Fault = f.Fault
			}
			if f.Since.Before(s.Since) {
				s.Since = f.Since
			}
			if !slices.Contains(s.Witnesses, r.Host) {
				s.Witnesses = append(s.Witnesses, r.Host)
			}
		}
	}
	// A host whose own port is at fault, or whose pair has no verdict, can say nothing either way.
	probers := map[Endpoint]map[string]bool{}
	for _, r := range reports {
		for _, p := range r.Pairs {
			port := Endpoint{p.Peer, p.PeerDevice, p.PeerPort}
			if accused[port] == nil || (p.State != Passing && p.State != Failing && p.State != Gone) {
				continue
			}
			if slices.ContainsFunc(r.Ports, func(v PortVerdict) bool { return v.Device == p.Device && v.Port == p.Port && v.AtFault() }) {
				continue
			}
			if probers[port] == nil {
				probers[port] = map[string]bool{}
			}
			probers[port][r.Host] = true
		}
	}
	for _, port := range slices.SortedFunc(maps.Keys(accused), Endpoint.Compare) {
		s := accused[port]
		if len(s.Witnesses) >= min(2, len(reports)) && 2*len(s.Witnesses) > len(probers[port]) {
			suspects = append(suspects, *s)
		}
	}
	return suspects
}
