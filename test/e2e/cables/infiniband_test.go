package cables_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const topology = `Hca 1 "manager"
[1] "leaf-1"[1]

Hca 1 "gpu"
[1] "leaf-1"[17]

Switch 36 "leaf-1"
[1] "manager"[1]
[17] "gpu"[1]
[36] "leaf-2"[36]

Switch 36 "leaf-2"
[36] "leaf-1"[36]
`

// subnet is ibsim. Its clients reach it through abstract Unix sockets, and nothing else does.
type subnet struct {
	*testing.T
	dir, sysfs string
	env        []string
	console    io.Writer
}

func startSubnet(t *testing.T, topology string) *subnet {
	shims, _ := filepath.Glob("/usr/lib/*/umad2sim/libumad2sim.so")
	if len(shims) == 0 {
		t.Fatal("libumad2sim is missing: run make deps-test")
	}
	// ibsim's shim shows its port only to C. The program finds it in this tree.
	tree := sysfstest.New(t, "[class/infiniband/ibsim0/ports/1]\nstate = 4: ACTIVE\nlink_layer = InfiniBand")
	s := &subnet{T: t, dir: t.TempDir(), sysfs: tree.Root}
	socket := "IBSIM_SOCKNAME=" + rand.Text()[:12]
	s.env = []string{socket, "LD_PRELOAD=" + shims[0], "OSM_CACHE_DIR=" + s.dir, "OSM_TMP_DIR=" + s.dir}
	log, err := os.Create(filepath.Join(s.dir, "ibsim.log"))
	s.must(err)
	defer log.Close()
	sim := exec.CommandContext(t.Context(), "stdbuf", "-o0", "ibsim", "-s", rig.WriteFile(t, filepath.Join(s.dir, "net"), topology))
	sim.Env, sim.Stdout, sim.Stderr = append(os.Environ(), socket), log, log
	s.console, err = sim.StdinPipe()
	s.must(err)
	s.must(sim.Start())
	t.Cleanup(func() { _ = sim.Wait() }) // the test's context has killed it
	s.tell()
	s.sweep()
	return s
}

func (s *subnet) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *subnet) log() string {
	text, err := os.ReadFile(filepath.Join(s.dir, "ibsim.log"))
	s.must(err)
	return string(text)
}

// tell gives commands to the console, and waits until they are carried out. From then on ibsim logs every packet.
func (s *subnet) tell(commands ...string) {
	const done = "verbose level is 3"
	before := strings.Count(s.log(), done)
	_, err := io.WriteString(s.console, strings.Join(append(commands, "Verbose 3\n"), "\n"))
	s.must(err)
	rig.Eventually(s, func() (bool, string) { return strings.Count(s.log(), done) > before, s.log() })
}

// on runs a program on a simulated host.
func (s *subnet) on(host, program string, args ...string) string {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), rig.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env = s.dir, append(s.env, "SIM_HOST="+host)
	output, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

// sweep has OpenSM set the subnet up, and end. No packet is then any but the test's own.
func (s *subnet) sweep() {
	s.on("manager", "/usr/sbin/opensm", "--once", "--log_file", filepath.Join(s.dir, "opensm.log"), "--dump_files_dir", s.dir)
}

// field reads a line such as "LocalPort:....17" from smpquery or perfquery.
func (s *subnet) field(output, name string) string {
	s.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `:\.*(.*)$`).FindStringSubmatch(output)
	if match == nil {
		s.Fatalf("no %s in:\n%s", name, output)
	}
	return match[1]
}

// packetHeader captures the method from the first line of a packet's dump.
var packetHeader = regexp.MustCompile(`--- packet ---\n\w{4} \w\w(\w\w)`)

// methods returns those of the packets that ibsim receives during a call.
func (s *subnet) methods(call func()) (methods []string) {
	start := len(s.log())
	call()
	for _, match := range packetHeader.FindAllStringSubmatch(s.log()[start:], -1) {
		methods = append(methods, match[1])
	}
	return methods
}

func (s *subnet) inventory() (file inventory.File, methods []string) {
	path := filepath.Join(s.dir, "inventory.json")
	methods = s.methods(func() { s.on("gpu", product.Path(s), "inventory", "--path.sysfs", s.sysfs, "--inventory.file", path) })
	file, err := inventory.Read(path)
	s.must(err)
	return file, methods
}

// agrees compares an inventory with what the InfiniBand tools say.
func (s *subnet) agrees(name, port string) {
	s.Helper()
	file, methods := s.inventory()
	if len(file.Ports) != 1 || len(file.Ports[0].Neighbours) != 1 || file.Problems != nil {
		s.Fatalf("the inventory is %+v", file)
	}
	rig.Equal(s, "the methods that were sent, where 01 is Get,", fmt.Sprint(methods), "[01 01 01 01]")

	n, node := file.Ports[0].Neighbours[0], s.on("gpu", "/usr/sbin/smpquery", "-D", "nodeinfo", "0,1")
	description := s.field(s.on("gpu", "/usr/sbin/smpquery", "-D", "nodedesc", "0,1"), "Node Description")
	rig.Equal(s, "the neighbour", [3]string{n.Switch, n.SwitchID, n.SwitchPort}, [3]string{description, s.field(node, "Guid"), s.field(node, "LocalPort")})
	rig.Equal(s, "the far end", [2]string{n.Switch, n.SwitchPort}, [2]string{name, port})

	counters := s.on("gpu", "/usr/sbin/perfquery", s.field(s.on("gpu", "/usr/sbin/smpquery", "-D", "portinfo", "0,1", "0"), "Lid"), port)
	rig.Equal(s, "the number of counters", len(n.Errors), len(switchCounters))
	for counter, c := range switchCounters {
		rig.Equal(s, c.name, strconv.Itoa(int(n.Errors[counter])), s.field(counters, c.name))
	}
}

var switchCounters = map[fabric.ErrorCounter]struct {
	name     string
	injected int
}{
	fabric.SwitchSymbolErrors: {"SymbolErrorCounter", 1204}, fabric.SwitchLinkRecoveries: {"LinkErrorRecoveryCounter", 3},
	fabric.SwitchLinkDowns: {"LinkDownedCounter", 4}, fabric.SwitchReceiveErrors: {"PortRcvErrors", 700},
	fabric.SwitchTransmitDiscards: {"PortXmitDiscards", 300}, fabric.SwitchIntegrityErrors: {"LocalLinkIntegrityErrors", 5},
	fabric.SwitchBufferOverruns: {"ExcessiveBufferOverrunErrors", 6},
}

func TestTheInfiniBandNeighbour(t *testing.T) {
	t.Parallel()
	s := startSubnet(t, topology)
	for _, c := range switchCounters {
		s.tell(fmt.Sprintf(`PerformanceSet "leaf-1"[17] PortCounters.%s=%d`, c.name, c.injected))
	}
	s.agrees("leaf-1", "17")
	file, _ := s.inventory()
	for counter, c := range switchCounters {
		rig.Equal(t, "after all those reads, "+c.name, file.Ports[0].Neighbours[0].Errors[counter], float64(c.injected))
	}
	if methods := fmt.Sprint(s.methods(s.sweep)); !strings.Contains(methods, "02") {
		t.Errorf("this test would not see a Set: OpenSM sent %s", methods)
	}

	s.tell(`Unlink "gpu"[1]`, `Link "gpu"[1] "leaf-2"[5]`)
	s.sweep()
	s.agrees("leaf-2", "5")

	s.tell(`Error "leaf-2"[5] 100`)
	for _, want := range []int{1, 1, 0} {
		file, methods := s.inventory()
		rig.Equal(t, "the queries to a switch that does not answer", len(methods), want)
		if len(file.Problems) != 1 || !strings.Contains(file.Problems[0].Fix, "M_Key") || file.Ports[0].Neighbours[0].Switch != "leaf-2" {
			t.Errorf("the inventory is %+v", file)
		}
	}
}
