package fleet

import (
	"cmp"
	"log/slog"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Incident is a span of time in which a switch, link or port was at fault, or in which a pair fails with nothing named for it.
type Incident struct {
	Kind  Kind
	Where string
	// Host is set for a port.
	Host string
	fabric.Fault
	// End is zero while it lasts.
	Start, End  time.Time
	Maintenance bool

	hosts []string
}

// history remembers the links and switches that have been named. The daemons remember their own ports' incidents.
type history struct {
	open  map[string]Incident
	ended []Incident // oldest first
}

const incidentsKept = 200

// add gives a View its incidents, and logs the links and switches that come and go.
func (h *history) add(v *View, logger *slog.Logger) {
	open, affected := map[string]Incident{}, map[string]bool{}
	for _, s := range v.Suspects {
		for _, host := range s.hosts {
			affected[host] = true
		}
		if s.Kind == OfPort {
			continue
		}
		key := cmp.Or(s.Switch, s.Links[0].String())
		i := Incident{Kind: s.Kind, Where: s.Where, Fault: s.Fault, Start: s.Since, hosts: s.hosts}
		if earlier, known := h.open[key]; known {
			i.Start = earlier.Start
		} else {
			logger.Warn("A "+string(s.Kind)+" is at fault", string(s.Kind), s.Where, "cause", s.Cause, "loss_ratio", float32(s.LossRatio))
		}
		open[key], v.Incidents = i, append(v.Incidents, i)
	}
	for key, i := range h.open {
		if _, lasts := open[key]; !lasts {
			logger.Info("A "+string(i.Kind)+" is no longer named", string(i.Kind), i.Where)
			i.End = v.Time
			h.ended = append(h.ended[max(0, len(h.ended)+1-incidentsKept):], i)
		}
	}
	h.open = open
	v.Incidents = append(v.Incidents, h.ended...)
	addHostIncidents(v, affected)
	slices.SortStableFunc(v.Incidents, func(a, b Incident) int {
		if a.End.IsZero() != b.End.IsZero() {
			return a.End.Compare(b.End)
		}
		return b.Start.Compare(a.Start)
	})
}

// addHostIncidents leaves out the lasting ones that a suspect accounts for, and those of which a host that no longer reports has not told the end.
func addHostIncidents(v *View, affected map[string]bool) {
	for _, host := range v.Hosts {
		for _, told := range host.incidents {
			i := Incident{Kind: OfPort, Where: told.Endpoint.String(), Host: host.Name, Fault: told.Fault, Start: told.Start, End: told.End,
				Maintenance: host.Maintenance}
			i.hosts = []string{host.Name}
			_, explained := slices.BinarySearchFunc(v.Explained, told.Endpoint, fabric.Endpoint.Compare)
			if told.Subject == fabric.Path {
				explained = affected[host.Name] || affected[told.Host]
				i.Kind, i.Where, i.hosts = OfPair, host.Name+" to "+i.Where, append(i.hosts, told.Host)
			}
			if !told.End.IsZero() || (!explained && host.State == Reporting) {
				v.Incidents = append(v.Incidents, i)
			}
		}
	}
}
