package subnet

import (
	"maps"
	"strconv"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// Index answers questions about some subnets. Apart from names of routers, it is a [links.Site].
type Index struct {
	switches map[string]*indexedSwitch
	hosts    map[string]hostEnd // by port GUID
}

type indexedSwitch struct {
	*Switch
	subnet *indexedSubnet
	links  map[uint8]*Link
}

type indexedSubnet struct {
	read  time.Time
	stale bool
	hosts map[uint16]hostEnd // by LID
}

// hostEnd is where a host's port is cabled.
type hostEnd struct {
	at *indexedSwitch
	*HostLink
}

// NewIndex keeps the subnets. Where two readings have the same switch or host, the later one holds.
func NewIndex(subnets []Subnet, now time.Time) *Index {
	x := &Index{switches: map[string]*indexedSwitch{}, hosts: map[string]hostEnd{}}
	for _, s := range subnets {
		subnet := &indexedSubnet{read: s.Time, stale: s.Stale(now), hosts: map[uint16]hostEnd{}}
		for i := range s.Switches {
			sw := &indexedSwitch{Switch: &s.Switches[i], subnet: subnet, links: map[uint8]*Link{}}
			if other := x.switches[sw.GUID]; !paths.Path(hop(sw.GUID, 0)).Valid() || (other != nil && other.subnet.read.After(s.Time)) {
				continue
			}
			x.switches[sw.GUID] = sw
			for n, link := range sw.Links {
				sw.links[link.Port] = &sw.Links[n]
			}
			for n, host := range sw.Hosts {
				end := hostEnd{sw, &sw.Hosts[n]}
				subnet.hosts[host.LID] = end
				if other, known := x.hosts[host.GUID]; !known || !other.Seen.After(host.Seen) {
					x.hosts[host.GUID] = end
				}
			}
		}
	}
	return x
}

func hop(guid string, port uint8) paths.Hop { return paths.NewHop(guid, strconv.Itoa(int(port))) }

// Paths follows the forwarding tables, as ibtracert does. A path that does not reach its end is left out.
func (x *Index) Paths(r links.Route) (out, back paths.Path, read time.Time) {
	own, known := x.hosts[r.GUID]
	if !known || own.LID != r.LID || own.at.subnet.stale {
		return "", "", time.Time{}
	}
	peer, known := own.at.subnet.hosts[r.PeerLID]
	if !known || r.PeerLID == 0 {
		return "", "", time.Time{}
	}
	return x.follow(own, peer), x.follow(peer, own), own.at.subnet.read
}

func (x *Index) follow(from, to hostEnd) paths.Path {
	hops, at := []paths.Hop{hop(from.at.GUID, from.Port)}, from.at
	for len(hops) <= paths.MostHops && int(to.LID) < len(at.Table) {
		exit := at.Table[to.LID]
		if at == to.at && exit == to.Port {
			return paths.Join(hops)
		}
		link := at.links[exit]
		if link == nil || x.switches[link.Peer] == nil {
			break
		}
		hops, at = append(hops, hop(link.Peer, link.PeerPort)), x.switches[link.Peer]
	}
	return ""
}

// Name returns that of a hop's switch.
func (x *Index) Name(h paths.Hop) string {
	if sw := x.switches[h.Node()]; sw != nil {
		return printable.Name(sw.Name)
	}
	return ""
}

// link returns nil for a hop that is no port between two switches.
func (x *Index) link(h paths.Hop) *Link {
	port, err := strconv.ParseUint(h.Port(), 10, 8)
	if sw := x.switches[h.Node()]; sw != nil && err == nil {
		return sw.links[uint8(port)]
	}
	return nil
}

// Sender returns the port at the other end of a hop's cable.
func (x *Index) Sender(h paths.Hop) paths.Hop {
	if link := x.link(h); link != nil && x.switches[link.Peer] != nil {
		return hop(link.Peer, link.PeerPort)
	}
	return ""
}

// Errors returns the rise of the counters for the link into a hop: the receiver's errors, and the sender's discards.
func (x *Index) Errors(h paths.Hop) fabric.Errors {
	receiver, sender := x.link(h), x.link(x.Sender(h))
	if receiver == nil || sender == nil || x.switches[h.Node()].subnet.stale {
		return nil
	}
	rise := fabric.Errors{}
	maps.Copy(rise, receiver.Rise)
	rise[fabric.SwitchTransmitDiscards] = sender.Rise[fabric.SwitchTransmitDiscards]
	maps.DeleteFunc(rise, func(_ fabric.ErrorCounter, n float64) bool { return n <= 0 })
	return rise
}

// Place returns the switch port that a host's port is cabled to, or last was.
func (x *Index) Place(portGUID string) (switchName, port string) {
	end, known := x.hosts[portGUID]
	if !known {
		return "", ""
	}
	if switchName = printable.Name(end.at.Name); switchName == "" {
		switchName = end.at.GUID
	}
	return switchName, strconv.Itoa(int(end.Port))
}

// Links counts those between switches, each direction by itself.
func (x *Index) Links() (n int) {
	for _, sw := range x.switches {
		n += len(sw.links)
	}
	return n
}
