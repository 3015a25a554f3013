package fleet

import (
	"net/url"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
)

// Filter chooses some hosts. The zero value chooses all.
type Filter struct {
	// Hosts is a list with ranges, such as gpu[001-064],login1. A name without a domain stands for the host in any domain.
	Hosts string
	Rack  string
}

// FilterOf reads the parameters hosts and rack.
func FilterOf(query url.Values) Filter {
	return Filter{strings.TrimSpace(strings.Join(query["hosts"], ",")), strings.TrimSpace(query.Get("rack"))}
}

// Narrow returns what concerns the chosen hosts: their ports, and the links and switches on which their flows lose packets.
func (v *View) Narrow(f Filter) (*View, error) {
	if f == (Filter{}) {
		return v, nil
	}
	names, err := hostlist.Expand(f.Hosts)
	if err != nil && f.Hosts != "" {
		return nil, err
	}
	matched := make(map[string]bool, len(names))
	for _, name := range names {
		matched[strings.ToLower(name)] = false
	}
	n, kept := *v, map[string]bool{}
	n.Hosts, n.Suspects, n.Incidents = nil, nil, nil
	for _, h := range v.Hosts {
		if named := h.match(matched); (named || len(names) == 0) && (f.Rack == "" || strings.EqualFold(f.Rack, h.Rack)) {
			n.Hosts, kept[h.Name] = append(n.Hosts, h), true
		}
	}
	isKept := func(host string) bool { return kept[host] }
	for _, s := range v.Suspects {
		if slices.ContainsFunc(s.hosts, isKept) {
			n.Suspects = append(n.Suspects, s)
		}
	}
	for _, i := range v.Incidents {
		if slices.ContainsFunc(i.hosts, isKept) {
			n.Incidents = append(n.Incidents, i)
		}
	}
	n.Unlisted = slices.DeleteFunc(names, func(name string) bool { return matched[strings.ToLower(name)] })
	return &n, nil
}

// match marks the names that stand for the host, and reports whether any does.
func (h *Host) match(names map[string]bool) (named bool) {
	for _, name := range []string{h.Name, h.listedName, h.Target} {
		name = strings.ToLower(name)
		short, _, _ := strings.Cut(name, ".")
		for _, spelling := range []string{name, short} {
			if _, asked := names[spelling]; asked {
				names[spelling], named = true, true
			}
		}
	}
	return named
}
