package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// verdict is the host's state in a sentence, and what follows from it.
type verdict struct {
	look
	Sentence, Detail string
}

func say(state mesh.State, detail, format string, args ...any) verdict {
	return verdict{looks[state], fmt.Sprintf(format, args...), detail}
}

func judge(s mesh.Snapshot) verdict {
	in := map[mesh.State][]mesh.Pair{}
	for _, p := range s.Pairs {
		in[p.State] = append(in[p.State], p)
	}
	var down []string
	for _, p := range s.Ports {
		if !p.Active() {
			down = append(down, p.String())
		}
	}
	passing, untested := len(in[mesh.Passing]), in[mesh.Untested]
	switch tally := tally(in); {
	case len(s.Vanished) > 0:
		return vanished(s.Vanished, tally)
	case len(down) == 1:
		return say(mesh.Failing, tally+" Check its cable, its switch port and, on InfiniBand, the subnet manager.", "Port %s of this host is not active.", down[0])
	case len(down) > 1:
		return say(mesh.Failing, tally+" Check their cables, their switch ports and, on InfiniBand, the subnet manager.", "Ports %s of this host are not active.", some(down))
	case len(in[mesh.Failing]) > 0:
		sentence, suspect := blame(in[mesh.Failing], in[mesh.Passing])
		return say(mesh.Failing, suspect+" "+tally, "%s", sentence)
	case len(untested) > 0:
		return say(mesh.Untested, "That is no verdict on the fabric: the causes are below. "+tally, "Probes to %s cannot be run.", some(distinct(untested, peerOf)))
	case passing > 0 && len(in[mesh.Waiting]) > 0:
		return say(mesh.Passing, tally, "Every probe that has run so far passes.")
	case passing > 0:
		return say(mesh.Passing, tally, "Every probe to %s passes.", count(len(distinct(in[mesh.Passing], peerOf)), "peer"))
	case len(in[mesh.Waiting]) > 0:
		return say(mesh.Waiting, "Each module starts within its interval.", "The first results are still to come.")
	case len(s.Pairs) > 0:
		return say(mesh.Untested, `If their ports are on one network, say so under "rails" on each host.`, "Nothing is probed, because no peer has a port on this host's rails.")
	case s.Peers == 0:
		return say(mesh.Waiting, "", "Nothing is probed, because no peer is listed.")
	case s.NoPorts != nil:
		return say(mesh.Untested, "", "Nothing is probed, because this host has no RDMA port that it can use.")
	}
	return say(mesh.Waiting, "A module runs by itself when it has an interval, and a port and a peer that fit it.", "Nothing is scheduled.")
}

func vanished(ids []spec.PortID, tally string) verdict {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	detail := tally + " Read dmesg and lspci for an adapter that fell off the bus, or a driver that was unloaded. If that was meant, restart the exporter."
	if len(names) == 1 {
		return say(mesh.Failing, detail, "Port %s of this host has vanished.", names[0])
	}
	return say(mesh.Failing, detail, "Ports %s of this host have vanished.", some(names))
}

func tally(in map[mesh.State][]mesh.Pair) string {
	var parts []string
	for _, state := range []mesh.State{mesh.Failing, mesh.Untested, mesh.Passing, mesh.Waiting, mesh.Skipped} {
		if n := len(in[state]); n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, looks[state].Class))
		}
	}
	if parts == nil {
		return ""
	}
	return "Pairs: " + strings.Join(parts, ", ") + "."
}

// blame names what the failing pairs have in common, as far as one host can tell.
func blame(failing, passing []mesh.Pair) (sentence, suspect string) {
	// A pair over rds or tcp names no port, and may well cross the one that fails.
	ported := slices.DeleteFunc(slices.Clone(failing), func(p mesh.Pair) bool { return p.Port == spec.PortID{} })
	if ports := distinct(ported, portOf); len(ports) == 1 {
		port, peers := ports[0], distinct(ported, peerOf)
		all := distinct(slices.DeleteFunc(slices.Concat(failing, passing), func(p mesh.Pair) bool { return portOf(p) != port }), peerOf)
		switch {
		case len(peers) > 1 && len(peers) == len(all):
			return fmt.Sprintf("Port %s of this host fails to all %d of its peers.", port, len(all)), "Suspect that port, its cable or its switch."
		case 2*len(peers) > len(all) && len(peers) > 1:
			return fmt.Sprintf("Port %s of this host fails to %d of its %d peers.", port, len(peers), len(all)), "Suspect that port, its cable or its switch."
		case len(peers) == 1:
			sentence = fmt.Sprintf("Probes from %s to %s fail.", port, strings.TrimSpace(peers[0]+" "+peerPort(ported[0].Route)))
			if len(all) == 1 {
				return sentence, "With one peer on that rail, either end can be at fault."
			}
			return sentence, "Other peers pass on that rail, so suspect the peer's port or the path to it."
		}
	}
	peers := distinct(failing, peerOf)
	switch {
	case len(peers) > 1:
		return fmt.Sprintf("Probes to %s fail.", some(peers)), "No one port of this host stands out: compare with the other hosts."
	case slices.ContainsFunc(passing, func(p mesh.Pair) bool { return p.Peer != peers[0] }):
		return fmt.Sprintf("Probes to %s fail.", peers[0]), "Other peers pass, so suspect that host or the path to it."
	}
	return fmt.Sprintf("Probes to %s fail.", peers[0]), "Either host can be at fault."
}

func peerOf(p mesh.Pair) string { return p.Peer }
func portOf(p mesh.Pair) string { return p.Port.String() }

func distinct(pairs []mesh.Pair, name func(mesh.Pair) string) []string {
	names := make([]string, len(pairs))
	for i, p := range pairs {
		names[i] = name(p)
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
	for _, text := range s.Notices {
		h := hint{Text: text}
		if s.NoPorts != nil && strings.Contains(text, s.NoPorts.Advice) {
			h, told = askDoctor(text), true
		}
		list = append(list, h)
	}
	if s.NoPorts != nil && !told && len(s.Pairs) == 0 {
		list = append(list, askDoctor(s.NoPorts.Advice))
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
