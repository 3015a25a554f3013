package cables_test

import (
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/links"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	tables "github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

const leaves, spines, hostsOnLeaf = 3, 3, 2

// spareHosts run no daemon. They give a leaf more links, and the subnet more LIDs, than one datagram holds records of.
const spareHosts = 210

// fatTree has host N on port 1 or 2 of its leaf, and spine N on port 10+N of each leaf. The manager has a port of its own.
func fatTree() string {
	var b strings.Builder
	b.WriteString("Hca 1 \"manager\"\n[1] \"leaf1\"[9]\n\n")
	for leaf := 1; leaf <= leaves; leaf++ {
		ports := map[bool]string{true: "[9] \"manager\"[1]\n"}[leaf == 1]
		for port := 1; port <= hostsOnLeaf; port++ {
			host := fmt.Sprintf("gpu%03d", (leaf-1)*hostsOnLeaf+port)
			fmt.Fprintf(&b, "Hca 1 %q\n[1] \"leaf%d\"[%d]\n\n", host, leaf, port)
			ports += fmt.Sprintf("[%d] %q[1]\n", port, host)
		}
		for port := 21; port <= 20+spareHosts/leaves; port++ {
			fmt.Fprintf(&b, "Hca 1 \"spare%d-%d\"\n[1] \"leaf%[1]d\"[%[2]d]\n\n", leaf, port)
			ports += fmt.Sprintf("[%d] \"spare%d-%[1]d\"[1]\n", port, leaf)
		}
		for spine := 1; spine <= spines; spine++ {
			ports += fmt.Sprintf("[%d] \"spine%d\"[%d]\n", 10+spine, spine, leaf)
		}
		fmt.Fprintf(&b, "Switch 96 \"leaf%d\"\n%s\n", leaf, ports)
	}
	for spine := 1; spine <= spines; spine++ {
		fmt.Fprintf(&b, "Switch 16 \"spine%d\"\n", spine)
		for leaf := 1; leaf <= leaves; leaf++ {
			fmt.Fprintf(&b, "[%d] \"leaf%d\"[%d]\n", leaf, leaf, 10+spine)
		}
		b.WriteString("\n")
	}
	return b.String()
}

// twin is a host that has the same GUID and LID in ibsim, which routes, and on the stand-in device, which carries its pings.
type twin struct {
	*rig.Node
	guid string
	lid  uint16
}

// wholeSubnet is ibsim with a running OpenSM.
type wholeSubnet struct {
	*subnet
	hosts []twin
	file  string
}

func (s *wholeSubnet) keepRunning(host, program string, args ...string) {
	cmd := exec.CommandContext(s.Context(), program, args...)
	cmd.Dir, cmd.Env = s.dir, append(slices.Clone(s.env), "SIM_HOST="+host)
	s.must(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
}

func (s *wholeSubnet) lidOf(host string) uint16 {
	lid, err := strconv.ParseUint(s.field(s.on(host, "/usr/sbin/smpquery", "-D", "portinfo", "0", "1"), "Lid"), 10, 16)
	s.must(err)
	return uint16(lid)
}

func (s *wholeSubnet) inventoryArgs() []string {
	return []string{"inventory", "--subnet", "--path.sysfs", s.sysfs, "--subnet.file", s.file}
}

// entered matches the line of ibtracert for a switch, and captures its GUID, the port by which it is entered, and its name.
var entered = regexp.MustCompile(`(?m)^\[\d+\] -> switch port \{(0x\w+)\}\[(\d+)\] lid \S+ "(\w+)"`)

// traced returns what ibtracert says: the path, and the same with the switches' names.
func (s *wholeSubnet) traced(from, to twin) (path, named paths.Path) {
	var hops, names []paths.Hop
	command := fmt.Sprintf("/usr/sbin/ibtracert %d %d || true", from.lid, to.lid) // it fails until the manager has rerouted
	for _, match := range entered.FindAllStringSubmatch(s.on("manager", "/bin/sh", "-c", command), -1) {
		hops, names = append(hops, paths.NewHop(match[1], match[2])), append(names, paths.NewHop(match[3], match[2]))
	}
	return paths.Join(hops), paths.Join(names)
}

// routes waits until the file has the paths that ibtracert shows, and returns the senders whose packets to each host enter by each hop.
func (s *wholeSubnet) routes() (senders map[paths.Hop]map[int][]uint16) {
	rig.Eventually(s, func() (bool, string) {
		file, err := tables.Read(s.file)
		s.must(err)
		index := tables.NewIndex(file.Subnets, time.Now())
		senders = map[paths.Hop]map[int][]uint16{}
		for _, from := range s.hosts {
			for n, to := range s.hosts {
				if from.lid == to.lid {
					continue
				}
				want, named := s.traced(from, to)
				if got, _, _ := index.Paths(links.Route{GUID: from.guid, LID: from.lid, PeerLID: to.lid}); got != want || want == "" {
					return false, fmt.Sprintf("from %d to %d the path is %q, and ibtracert says %q", from.lid, to.lid, got, want)
				}
				for _, hop := range named.Hops() {
					if senders[hop] == nil {
						senders[hop] = map[int][]uint16{}
					}
					senders[hop][n] = append(senders[hop][n], from.lid)
				}
			}
		}
		return true, ""
	})
	return senders
}

// lose has the stand-in drop half of the packets that cross a link, and no others.
func (s *wholeSubnet) lose(senders map[int][]uint16) {
	for n, h := range s.hosts {
		var faults standin.Faults
		if copy(faults.OnlyFrom[:], senders[n]) > 0 {
			faults.DropShare = 0.5
		}
		h.Host.Port().SetFaults(standin.In, faults)
	}
}

func TestALossyLinkIsNamedFromTheSubnetManagersTables(t *testing.T) {
	t.Parallel()
	s := &wholeSubnet{subnet: startSubnet(t, fatTree())}
	s.file = filepath.Join(s.dir, "subnet.json")
	rig.WriteFile(t, filepath.Join(s.sysfs, "class/infiniband/ibsim0/ports/1/sm_lid"), fmt.Sprintf("%#x", s.lidOf("manager")))
	cluster, fleetArgs := rig.NewCluster(t), []string{"--interval", "500ms", "--subnet.file", s.file}
	for n := 1; n <= leaves*hostsOnLeaf; n++ {
		name, device := fmt.Sprintf("gpu%03d", n), standin.MLX5InfiniBand()
		h := twin{guid: s.field(s.on(name, "/usr/sbin/smpquery", "-D", "nodeinfo", "0"), "PortGuid"), lid: s.lidOf(name)}
		gid := netip.MustParsePrefix("fe80:0:0:0" + regexp.MustCompile(`\w{4}`).ReplaceAllString(h.guid[2:], ":$0") + "/64")
		device.Ports[0].LID, device.Ports[0].GIDs = h.lid, map[int]standin.GID{0: {Address: gid}}
		h.Node = cluster.Start(rig.Member{N: n, Listed: leaves * hostsOnLeaf, Devices: []standin.Device{device}, Config: "modules: {ping: {test: ping, interval: 100ms}}"})
		s.hosts, fleetArgs = append(s.hosts, h), append(fleetArgs, "--peer", cluster.Address(n))
	}
	s.keepRunning("manager", "/usr/sbin/opensm", "--sweep", "0", "--log_file", filepath.Join(s.dir, "opensm.log"), "--dump_files_dir", s.dir)
	rig.Until(t, "the subnet manager", func() bool {
		return strings.Contains(s.on("manager", "/bin/sh", "-c", "/usr/sbin/saquery LinkRecord || true"), "FromLID")
	})

	s.onlyReads()
	s.keepRunning("gpu002", product.Path(t), append(s.inventoryArgs(), "--every", "1s")...)
	gatherer := rig.ServeFleet(t, fleetArgs...)
	rig.Await(t, gatherer.URL("/metrics"), "all paths", func(m rig.Metrics) bool { return m.Is(60, "fabric_fleet_flows", "traced=true") })
	rig.Eventually(t, func() (bool, string) {
		port := rig.JSON[web.Hosts](t, gatherer.URL("/api/v1/hosts?hosts=gpu004")).Hosts[0].Ports[0]
		return port.Switch == "leaf2" && port.SwitchPort == "2", fmt.Sprintf("the port of gpu004 is at %+v", port.Place)
	})

	// One of leaf1's uplinks loses. Once it is pulled, its packets take another, which then loses too.
	var broken []string
	carried := map[int][]uint16(nil)
	for range 2 {
		senders := s.routes()
		spine := 1 + slices.IndexFunc([]paths.Hop{"spine1@1", "spine2@1", "spine3@1"}, func(hop paths.Hop) bool {
			for receiver := range senders[hop] {
				if carried == nil || carried[receiver] != nil {
					return true
				}
			}
			return false
		})
		link := fleet.Link{From: "leaf1", FromPort: fmt.Sprint(10 + spine), To: fmt.Sprint("spine", spine), ToPort: "1"}
		carried, broken = senders[paths.NewHop(link.To, link.ToPort)], append(broken, link.String())
		s.lose(carried)
		s.awaitNamed(gatherer, link)
		s.lose(nil)
		s.tell(fmt.Sprintf(`Unlink "leaf1"[%s]`, link.FromPort))
		rig.Await(t, gatherer.URL("/metrics"), "the repair", func(m rig.Metrics) bool { return len(m.Values("fabric_link_fault")) == 0 })
	}
	var named []string
	for _, match := range regexp.MustCompile(`msg="A \w+ is at fault" \w+="([^"]*)"`).FindAllStringSubmatch(gatherer.Output(), -1) {
		named = append(named, match[1])
	}
	if broken[0] == broken[1] || !slices.Equal(slices.Compact(named), broken) {
		t.Errorf("%q were named, and %q were broken", named, broken)
	}
}

// onlyReads takes the first reading, slowly, and wants no packet that could change anything.
func (s *wholeSubnet) onlyReads() {
	const rate, cost = 200, 2 * spareHosts // a query each for the link and the node
	var output string
	start := time.Now()
	methods := s.methods(func() {
		output = s.on("gpu002", product.Path(s), append(s.inventoryArgs(), "--subnet.rate", fmt.Sprint(rate))...)
	})
	if took := time.Since(start); took < cost*time.Second/rate {
		s.Errorf("the queries took only %s", took)
	}
	rig.Equal(s, "whether it counts the cables: "+output, strings.Contains(output, "Subnets: 1, switches: 6, cables between switches: 9."), true)
	// 01 is Get, 12 GetTable, and 92 the manager's answer to that.
	rig.Equal(s, "the methods that were sent", fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(methods)))), "[01 12 92]")
}

// awaitNamed wants the link as the only suspect, with the errors that its switch counts meanwhile.
func (s *wholeSubnet) awaitNamed(gatherer *rig.Daemon, want fleet.Link) {
	rig.Eventually(s, func() (bool, string) {
		s.tell(fmt.Sprintf(`PerformanceSet %q[1] PortCounters.SymbolErrorCounter=%d`, want.To, time.Now().UnixMilli()/100%60000))
		all := rig.JSON[web.Suspects](s, gatherer.URL("/api/v1/suspects")).Suspects
		if len(all) != 1 || len(all[0].Links) != 1 {
			return false, fmt.Sprintf("%+v", all)
		}
		l := all[0].Links[0]
		return l.String() == want.String() && l.LossRatio > 0.35 && l.LossRatio < 0.65 && l.Errors[fabric.SwitchSymbolErrors] > 0, fmt.Sprintf("%+v", all)
	})
}
