package fabric

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Source says how the far end of a cable is known.
type Source string

// The sources.
const (
	FromMap        Source = "declared"
	FromLLDP       Source = "lldp"
	FromInfiniBand Source = "infiniband"
)

// DeclaredCable is a row of the site's cable map.
type DeclaredCable struct {
	Switch     string `json:"switch"`
	SwitchPort string `json:"switch_port"`
	Cable      string `json:"cable,omitempty"`
}

// Neighbour is what has been seen at the far end of a cable.
type Neighbour struct {
	Source Source `json:"source"`
	// Netdev is the physical interface on which LLDP heard it.
	Netdev string `json:"netdev,omitempty"`
	// Switch and SwitchPort are empty where the far end gave no name of its own.
	Switch     string `json:"switch,omitempty"`
	SwitchPort string `json:"switch_port,omitempty"`
	// SwitchID is a chassis ID or a GUID, and PortID is LLDP's port ID.
	SwitchID string `json:"switch_id,omitempty"`
	PortID   string `json:"port_id,omitempty"`
	// Errors has the counters of an InfiniBand switch port.
	Errors Errors    `json:"errors,omitempty"`
	Seen   time.Time `json:"seen"`
}

// Wiring is all that is known of a port's cables. A bond has several.
type Wiring struct {
	Declared   []DeclaredCable `json:"declared,omitempty"`
	Neighbours []Neighbour     `json:"neighbours,omitempty"`
	Modules    []Module        `json:"modules,omitempty"`
	// ACS is nil where it was not read.
	ACS *ACS `json:"acs,omitempty"`
}

// ACS is PCIe's access control on the way from an adapter to the processor.
type ACS struct {
	// Redirecting has the bridges that send traffic between devices up to the processor, which slows GPUDirect RDMA.
	Redirecting []string `json:"redirecting_bridges"`
}

// FarEnd is where one cable leads.
type FarEnd struct {
	Switch, SwitchPort string
	Source             Source
}

// Place is what a technician needs to find a port's cable. The names of a bond's cables are joined by commas.
type Place struct {
	PCIAddress string `json:"pci_address,omitempty"`
	Switch     string `json:"switch,omitempty"`
	SwitchPort string `json:"switch_port,omitempty"`
	// Cable is the map's name for it, or else its module's serial number.
	Cable string `json:"cable,omitempty"`
}

// Keeping adds, for each interface that w knows nothing of, the neighbour and the module of earlier that were seen after a time.
// They lose their measurements, which no longer hold.
func (w Wiring) Keeping(earlier Wiring, after time.Time) Wiring {
	w.Neighbours, w.Modules = slices.Clone(w.Neighbours), slices.Clone(w.Modules)
	for _, n := range earlier.Neighbours {
		if n.Seen.After(after) && !slices.ContainsFunc(w.Neighbours, func(fresh Neighbour) bool { return fresh.Netdev == n.Netdev }) {
			n.Errors = nil
			w.Neighbours = append(w.Neighbours, n)
		}
	}
	for _, m := range earlier.Modules {
		if m.Seen.After(after) && !slices.ContainsFunc(w.Modules, func(fresh Module) bool { return fresh.Netdev == m.Netdev }) {
			w.Modules = append(w.Modules, Module{Netdev: m.Netdev, Vendor: m.Vendor, Part: m.Part, Serial: m.Serial, Seen: m.Seen})
		}
	}
	slices.SortFunc(w.Neighbours, func(a, b Neighbour) int { return strings.Compare(a.Netdev, b.Netdev) })
	slices.SortFunc(w.Modules, func(a, b Module) int { return strings.Compare(a.Netdev, b.Netdev) })
	return w
}

// FarEnds returns where the cables lead, and whether that contradicts the map.
//
// What is seen outranks the map. Where the two agree, the map's spelling is used, so that an alert keeps its labels if LLDP falls silent.
func (w Wiring) FarEnds() (ends []FarEnd, miswired bool) {
	others := slices.Clone(w.Neighbours)
	var unseen []int
	for _, d := range w.Declared {
		end := FarEnd{d.Switch, d.SwitchPort, FromMap}
		if i := slices.IndexFunc(others, d.agreesWith); i >= 0 {
			end.Source = others[i].Source
			others = slices.Delete(others, i, i+1)
		} else {
			unseen = append(unseen, len(ends))
		}
		ends = append(ends, end)
	}
	for i, n := range others {
		end := FarEnd{cmp.Or(n.Switch, n.SwitchID), cmp.Or(n.SwitchPort, n.PortID), n.Source}
		switch {
		case i < len(unseen):
			ends[unseen[i]], miswired = end, true
		case !slices.Contains(ends, end): // the map may list only some of a bond's cables
			ends = append(ends, end)
		}
	}
	return ends, miswired
}

// place leaves the PCI address out.
func (w Wiring) place() Place {
	var switches, ports, cables []string
	ends, miswired := w.FarEnds()
	for _, end := range ends {
		switches, ports = append(switches, end.Switch), append(ports, end.SwitchPort)
	}
	for _, d := range w.Declared {
		if d.Cable != "" && !miswired { // a port that leads elsewhere may hold another cable
			cables = append(cables, d.Cable)
		}
	}
	if cables == nil {
		for _, m := range w.Modules {
			if m.Serial != "" {
				cables = append(cables, m.Serial)
			}
		}
	}
	return Place{Switch: strings.Join(switches, ","), SwitchPort: strings.Join(ports, ","), Cable: strings.Join(cables, ",")}
}

// agreesWith holds unless the neighbour is surely another. A name that cannot be compared contradicts nothing.
func (d DeclaredCable) agreesWith(n Neighbour) bool {
	return sameSwitch(d.Switch, n) && samePort(d.SwitchPort, n)
}

// SameHost reports whether two names are equal in any letter case, with or without a domain after one of them.
func SameHost(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return a != "" && strings.EqualFold(a, b[:len(a)]) && (len(a) == len(b) || b[len(a)] == '.')
}

func sameSwitch(declared string, n Neighbour) bool {
	switch id := hardwareID(declared); {
	case SameHost(declared, n.Switch) || strings.EqualFold(declared, n.SwitchID):
		return true
	case id != "" && hardwareID(n.SwitchID) != "":
		return id == hardwareID(n.SwitchID)
	}
	return n.Switch == ""
}

// hardwareID returns the digits of a MAC address or a GUID, however it is written, or "" for other text.
func hardwareID(text string) string {
	digits := strings.NewReplacer(":", "", "-", "", ".", "").Replace(strings.TrimPrefix(strings.ToLower(text), "0x"))
	if len(digits) < 12 || strings.Trim(digits, "0123456789abcdef") != "" {
		return ""
	}
	return strings.TrimLeft(digits, "0")
}

// samePort compares the numbers in the names, because Ethernet1/17 is also written Eth1/17, Et1/17 and 1/17.
func samePort(declared string, n Neighbour) bool {
	wanted, seen := numbersIn(declared), numbersIn(n.SwitchPort)
	switch {
	case n.SwitchPort == "" || strings.EqualFold(declared, n.SwitchPort) || strings.EqualFold(declared, n.PortID):
		return true
	case n.Source == FromInfiniBand && len(wanted) > 1:
		return true // a label on the front panel, such as 1/17/2, which each model maps to its port numbers in its own way
	case len(seen) > 1 && len(wanted) == 1 && strings.Trim(declared, "0123456789") == "":
		return wanted[0] == seen[len(seen)-1]
	}
	return len(wanted) > 0 && slices.Equal(wanted, seen)
}

func numbersIn(name string) []string {
	numbers := strings.FieldsFunc(name, func(r rune) bool { return r < '0' || r > '9' })
	for i, number := range numbers {
		numbers[i] = strings.TrimLeft(number, "0")
	}
	return numbers
}
