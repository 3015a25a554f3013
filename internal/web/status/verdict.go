package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// verdict is the host's state in a sentence, and what follows from it. It words the report, and judges nothing.
type verdict struct {
	look
	Sentence, Detail string
}

func say(state fabric.State, detail, format string, args ...any) verdict {
	return verdict{looks[state], fmt.Sprintf(format, args...), strings.TrimSpace(detail)}
}

func newVerdict(s mesh.Snapshot) verdict {
	r, in := s.Report, map[fabric.State][]fabric.Pair{}
	for _, p := range s.Pairs {
		in[p.State] = append(in[p.State], p)
	}
	var unjudged, unreached []string
	for _, v := range r.Ports {
		pairs := slices.DeleteFunc(slices.Clone(s.Pairs), func(p fabric.Pair) bool { return p.Port != v.ID() })
		allSkipped := len(pairs) > 0 && !slices.ContainsFunc(pairs, func(p fabric.Pair) bool { return p.State != fabric.Skipped })
		switch {
		case v.Healthy != nil:
		case v.ReachesNobody || allSkipped:
			unreached = append(unreached, v.ID().String())
		case len(pairs) > 0 || (v.State != spec.StateActive && v.State != ""):
			unjudged = append(unjudged, v.ID().String())
		}
	}
	suspects, tally, passing := fabric.Blame([]fabric.Report{r}), tally(in), in[fabric.Passing]
	switch {
	case len(suspects) > 0:
		return blame(r, suspects, tally)
	case len(r.StalledReaders) > 0:
		return say(fabric.Failing, "Its senders are refused with ENOBUFS until it reads again. "+tally, "%s", stalledReader(r.StalledReaders[0], r))
	case r.MissingPorts > 0:
		return say(fabric.Failing, "Run fabric_exporter doctor to see each port. "+tally,
			`This host has %d of the %s that "expect" calls for.`, r.ExpectedPorts-r.MissingPorts, phrase.Count(r.ExpectedPorts, "port"))
	case len(in[fabric.Failing]) > 0:
		return say(fabric.Failing, "No port is known to be at fault. If it lasts, suspect the path, and compare with those hosts' pages. "+tally,
			"Probes to %s fail.", phrase.Some(peersOf(in[fabric.Failing])))
	case len(unreached) > 0 && (len(passing) > 0 || len(in[fabric.Untested]) > 0):
		return say(fabric.Untested, "A rail that was dead before the exporters started looks like this. "+
			"Put a port that is not part of the fabric in exclude_devices. "+tally,
			"No peer is reached from %s of this host.", phrase.Some(unreached))
	case len(in[fabric.Untested]) > 0:
		return say(fabric.Untested, "This says nothing about the fabric. The causes are below. "+tally, "Probes to %s cannot be run.",
			phrase.Some(peersOf(in[fabric.Untested])))
	case len(in[fabric.Expired]) > 0:
		return say(fabric.Expired, "Their runs were skipped for other traffic or gave no result, so their last verdicts have expired. "+tally,
			"Probes to %s have no fresh result.", phrase.Some(peersOf(in[fabric.Expired])))
	case len(passing) > 0 && len(unjudged) > 0:
		return say(fabric.Waiting, tally, "There is no verdict on %s of this host yet.", phrase.Some(unjudged))
	case len(passing) > 0 && len(in[fabric.Waiting]) > 0:
		return say(fabric.Passing, tally, "Every probe that has run so far passes.")
	case len(passing) > 0:
		return say(fabric.Passing, tally, "Every probe to %s passes.", phrase.Count(len(peersOf(passing)), "peer"))
	case len(in[fabric.Waiting]) > 0:
		return say(fabric.Waiting, "Each module starts within its interval.", "The first results are still to come.")
	case len(s.Pairs) > 0:
		return say(fabric.Untested, `If their ports are on one network, say so under "rails" on each host.`,
			"Nothing is probed, because no peer has a port on this host's rails.")
	case s.Peers == 0:
		return say(fabric.Waiting, "", "Nothing is probed, because no peer is listed.")
	case s.NoPorts != nil:
		return say(fabric.Untested, "", "Nothing is probed, because this host has no RDMA port that it can use.")
	}
	return say(fabric.Waiting, "A module is scheduled when it has an interval, and there is a port and a peer that match it.", "Nothing is scheduled.")
}

// blame names the suspects, whose gravest comes first.
func blame(r fabric.Report, suspects []fabric.Suspect, tally string) verdict {
	first, state := suspects[0], fabric.Failing
	if first.Cause == fabric.LightLoss {
		state = fabric.Untested // a warning
	}
	name := func(port fabric.Endpoint) string {
		if port.Host == r.Host {
			return port.PortID().String() + " of this host"
		}
		return port.PortID().String() + " of " + port.Host
	}
	if len(suspects) == 1 && len(first.Ports) > 1 {
		return say(state, "With one peer on that rail, the two ends cannot be told apart. "+tally,
			"Port %s or %s is at fault: it %s.", name(first.Ports[0]), name(first.Ports[1]), phrase.Symptom(first.Fault, phrase.Present))
	}
	if len(suspects) == 1 {
		return say(state, ticket(r, first.Ports[0])+phrase.Remedy(first.Cause)+" "+tally, "Port %s %s.", name(first.Ports[0]),
			phrase.Symptom(first.Fault, phrase.Present))
	}
	names := make([]string, len(suspects))
	for i, s := range suspects {
		names[i] = name(s.Ports[0])
		if len(s.Ports) > 1 {
			names[i] += " or " + name(s.Ports[1])
		}
	}
	return say(state, "The incidents below say why. "+tally, "%d ports are at fault: %s.", len(suspects), phrase.Some(names))
}

// ticket gives the cable and the evidence for a port of this host, with a space after each.
func ticket(r fabric.Report, port fabric.Endpoint) (text string) {
	i := slices.IndexFunc(r.Ports, func(v fabric.PortVerdict) bool { return fabric.EndpointAt(r.Host, v.ID()) == port })
	if i < 0 {
		return ""
	}
	if cable := phrase.Cable(r.Ports[i].Place); cable != "" {
		text = "Its link: " + cable + ". "
	}
	if evidence := phrase.Evidence(r.Ports[i].Clues); evidence != "" {
		text += evidence + " "
	}
	return text
}

func tally(in map[fabric.State][]fabric.Pair) string {
	var parts []string
	for _, state := range []fabric.State{fabric.Failing, fabric.Gone, fabric.Untested, fabric.Expired, fabric.Passing, fabric.Waiting, fabric.Skipped} {
		if n := len(in[state]); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	if parts == nil {
		return ""
	}
	return "Pairs: " + strings.Join(parts, ", ") + "."
}

func peersOf(pairs []fabric.Pair) []string {
	names := make([]string, len(pairs))
	for i := range pairs {
		names[i] = pairs[i].Peer
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// hint is something to do about the set-up.
type hint struct{ Text, Command string }

func hints(s mesh.Snapshot) (list []hint) {
	if s.Peers == 0 && len(s.Pairs) == 0 {
		list = append(list, hint{`Run an exporter on each host, and list them all under "peers" in the configuration, or with`, "fabric_exporter --peer 'gpu[001-064]'"})
	}
	told := false
	for _, notice := range s.Notices {
		h := hint{Text: notice.String()}
		if notice.Problem == mesh.NoPorts {
			h, told = askDoctor(h.Text), true
		}
		list = append(list, h)
	}
	if s.NoPorts != nil && !told && len(s.Pairs) == 0 {
		list = append(list, askDoctor(s.NoPorts.Advice))
	}
	for _, reader := range s.Report.StalledReaders {
		list = append(list, hint{stalledReader(reader, s.Report) + " Find out why its program hangs. To see the socket, run", "fabric_exporter rds-info -k"})
	}
	for _, v := range s.Report.Ports {
		if v.Miswired() {
			list = append(list, hint{Text: fmt.Sprintf("%s leads to %s Move the cable, or correct the map.", v.ID(), cableOf(v))})
		}
		if v.Cause == "" && v.Warnings != nil {
			list = append(list, hint{Text: fmt.Sprintf("Look at %s before it fails. %s", v.ID(), phrase.Evidence(v.Clues))})
		}
	}
	if c := s.Report.CableSources; c.MapError != "" || c.InventoryError != "" || c.InventoryStale {
		list = append(list, askDoctor("A cable map or the inventory cannot be used, so alerts may not name their cables."))
	}
	for _, source := range s.Sources {
		if source.Err != nil {
			list = append(list, hint{Text: fmt.Sprintf("A source of peers (%s) cannot be read: %v", strings.TrimSpace(string(source.Kind)+" "+source.Name), source.Err)})
		}
	}
	if s.Peers > 0 && !s.Listed {
		list = append(list, hint{`This host is missing from its own peer list, so hosts with the same list never probe it. Add it to "peers", or set`, "--host.name"})
	}
	return list
}

func askDoctor(text string) hint { return hint{text + " To learn more, run", "fabric_exporter doctor"} }
