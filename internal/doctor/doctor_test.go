package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/cables"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// fakeAgent has ports and a peer. What the real one chooses is tested through the program.
type fakeAgent struct {
	ports   []spec.Port
	asked   bool
	peer    spec.Host
	refusal error
	admits  bool
}

func (a *fakeAgent) Ports(context.Context) ([]spec.Port, error) {
	a.asked = true
	return a.ports, nil
}

func (a *fakeAgent) Route(context.Context, spec.Spec, spec.Host) (spec.Route, []string, error) {
	return spec.Route{GID: &a.ports[0].GIDs[0]}, nil, nil
}

func (*fakeAgent) Run(context.Context, probe.Request) spec.Result { return spec.Result{} }

func (a *fakeAgent) Describe(context.Context, spec.Target) (spec.Host, error) {
	return a.peer, a.refusal
}
func (a *fakeAgent) Admits(context.Context, spec.Target, string) bool { return a.admits }
func (*fakeAgent) SetPeers([]spec.Target, string)                     {}

// bed starts out with one RoCE port and nothing to note.
type bed struct {
	*exam
	sysfstest.Tree
	agent  *fakeAgent
	config string
}

func newBed(t *testing.T) *bed {
	tree := sysfstest.New(t, `
		[sys/class/infiniband/mlx5_0/ports/1]
		state = 4: ACTIVE
		link_layer = Ethernet
		gid_attrs/ndevs/0 = bond0
		counters/port_rcv_data = 0
		[sys]
		class/net/bond0/lower_eth0 -> ../eth0
		class/net/bond0/lower_eth1 -> ../eth1
		class/infiniband_verbs/uverbs3/ibdev = mlx5_0
		class/infiniband_verbs/uverbs3/dev = 231:195
		module/rds/initstate = live
		module/rds_tcp/initstate = live
		[proc]
		sys/net/core/netdev_max_backlog = 1000
		self/cgroup = 0::/system.slice/job.scope
	`)
	h := &bed{Tree: tree, agent: &fakeAgent{admits: true, ports: []spec.Port{{
		PortID: spec.PortID{Device: "mlx5_0", Number: 1}, LinkLayer: spec.RoCE, State: spec.StateActive, MTU: 4096,
		GIDs: []spec.GID{{Index: 3, Type: spec.GIDRoCEv2, Addr: netip.MustParseAddr("198.18.1.1")}},
	}}}}
	sys := filepath.Join(tree.Root, "sys")
	h.exam = &exam{Options: Options{HostName: "gpu1", Peers: []string{"gpu[1-4]"}, InventoryFile: filepath.Join(tree.Root, "inventory.json")}, host: host.New(sys, 0), agent: h.agent, system: system{
		sys: sys, proc: filepath.Join(tree.Root, "proc"), dev: "/dev", providers: filepath.Join(tree.Root, "libibverbs.d"),
		loadLibrary: func(probe.Library) error { return nil },
		provided:    func() []string { return []string{"mlx5_0"} },
		access:      func(string) error { return nil },
		memlock:     func() (uint64, bool) { return math.MaxUint64, false },
		hasAddress:  func(string) bool { return false },
		pfc:         func(string) (nic.PFC, error) { return nic.PFC{}, nil },
		ethernet:    func(string) cables.Ethernet { return cables.Ethernet{} },
		rdsTables:   func() (*rdsinfo.Snapshot, error) { return &rdsinfo.Snapshot{}, nil },
	}}
	h.setInventory(0, "", "")
	return h
}

// setInventory takes the further members of the port, and of the file.
func (h *bed) setInventory(age time.Duration, ofPort, ofFile string) {
	taken := time.Now().Add(-age)
	h.Write("inventory.json", fmt.Sprintf(`{"version": 1, "time": %q, "expires": %q, "ports": [{"device": "mlx5_0", %s "port": 1}] %s}`,
		taken.Format(time.RFC3339), taken.Add(time.Hour).Format(time.RFC3339), ofPort, ofFile))
}

func (h *bed) setCables(rows string) {
	h.config = "cables: cables.csv"
	h.Write("cables.csv", "host,device,switch,switch_port\n"+rows)
}

func (h *bed) examine(t *testing.T) Report {
	h.Write("config.yml", h.config)
	h.loadConfig(filepath.Join(h.Root, "config.yml"))
	return h.run(t.Context())
}

// addDownPort adds one beside the active port.
func (h *bed) addDownPort(received string) {
	h.Add("[sys/class/infiniband/mlx5_0/ports/2]\nstate = 1: DOWN\nphys_state = 2: Polling\nlink_layer = Ethernet\ngid_attrs/ndevs/0 = eth2\ncounters/port_rcv_data = " + received)
}

func (h *bed) addBroadcom() {
	h.Add(`[sys/class]
		infiniband/bnxt_re0/device/driver -> ../bnxt_en
		infiniband_verbs/uverbs4/ibdev = bnxt_re0
		infiniband_verbs/uverbs4/abi_version = 7`)
}

func (h *bed) setPFC(priorities map[int]int, lossless ...int) {
	h.system.pfc = func(string) (nic.PFC, error) { return nic.PFC{Lossless: lossless, Priorities: priorities}, nil }
}

func (h *bed) setMemlock(limit spec.Size, exempt bool) {
	h.system.memlock = func() (uint64, bool) { return uint64(limit), exempt }
}

func (h *bed) lack(library probe.Library) {
	h.system.loadLibrary = func(name probe.Library) error {
		if name == library {
			return fs.ErrNotExist
		}
		return nil
	}
}

func (h *bed) leaveNetwork() { h.Vacate("proc/sys/net/core/netdev_max_backlog") }

func (h *bed) addPeer(name, version string) {
	h.Peer, h.agent.peer = spec.Some(spec.Target{Host: "gpu2", Port: spec.DefaultPort}), spec.Host{Name: name, Version: version}
	h.config = "modules: {t: {transport: tcp, test: send_lat}}"
}

func TestFindings(t *testing.T) {
	const rdsModule = "modules: {cells: {test: ping, transport: rds"
	for name, c := range map[string]struct {
		change func(*bed)
		// want has every finding that is not ok: its level and check, then parts of its text or fix.
		want []string
	}{
		"healthy":         {func(*bed) {}, nil},
		"bad config":      {func(h *bed) { h.config = "\nalow: []" }, []string{"fix config|config.yml:2|allow"}},
		"bad --peer":      {func(h *bed) { h.Peers = []string{"gpu[4-"} }, []string{"fix config|--peer", "note peers"}},
		"paused":          {func(h *bed) { h.config = "limits: {pause_file: " + h.Root + "}" }, []string{"note config|No heavy test"}},
		"not in the list": {func(h *bed) { h.HostName = "gpu9" }, []string{"fix peers|gpu9, is missing|--host.name"}},
		"bad source": {func(h *bed) { h.Write("p.json", "{"); h.config = "peers: {files: [p.json]}" },
			[]string{"fix peers|p.json"}},

		"no libfabric":         {func(h *bed) { h.lack(probe.LibFabric) }, []string{"note library|apt install libfabric1"}},
		"no libfabric, in use": {func(h *bed) { h.lack(probe.LibFabric); h.config = "modules: {m: {transport: ofi, test: send_lat}}" }, []string{"fix library|libfabric"}},
		"no device":            {func(h *bed) { h.Vacate("sys/class/infiniband") }, []string{"fix device|no RDMA device"}},
		"no device, and none needed": {func(h *bed) { h.Vacate("sys/class/infiniband"); h.config = rdsModule + "}}" },
			[]string{"note device|no RDMA device"}},
		"all excluded":               {func(h *bed) { h.config = `exclude_devices: ["mlx5_*"]` }, []string{"fix device|hides every RDMA device: mlx5_0"}},
		"does not open":              {func(h *bed) { h.agent.ports = nil }, []string{"fix device|mlx5_0 does not open"}},
		"one of two has no provider": {(*bed).addBroadcom, []string{"fix provider|no provider for bnxt_re0 (bnxt_en)|apt install"}},
		"its provider does not match the kernel": {func(h *bed) { h.addBroadcom(); h.Write("libibverbs.d/bnxt_re.driver", "driver bnxt_re") },
			[]string{"fix provider|bnxt_re is installed|ABI 7|vendor's own library"}},
		"a device without verbs": {func(h *bed) { h.Add("[sys/class/infiniband/smi1/ports/1]\nstate = 2: INIT\nlink_layer = InfiniBand") }, nil},
		"device file missing": {func(h *bed) { h.agent.ports, h.system.access = nil, func(string) error { return unix.ENOENT } },
			[]string{"fix device_file|/dev/infiniband/uverbs3|--device"}},
		"no rdma_cm": {func(h *bed) {
			h.config, h.system.access = "defaults: {rdma_cm: true}", func(string) error { return unix.ENOENT }
		}, []string{"fix device_file|modprobe rdma_ucm"}},
		"narrow PCIe": {func(h *bed) {
			h.Add(`sys/class/infiniband/mlx5_0/device -> ../../../devices/0000:3b:00.0
				[sys/devices/0000:3b:00.0]
				current_link_speed = 16.0 GT/s PCIe
				max_link_speed = 32.0 GT/s PCIe
				current_link_width = 8
				max_link_width = 16`)
		}, []string{"fix pcie|16 GT/s x8|32 GT/s x16|lspci -vv -s 0000:3b:00.0"}},

		"never cabled":       {func(h *bed) { h.addDownPort("0") }, []string{"note port|mlx5_0/2 is down|never cabled|ip link set eth2 up"}},
		"down after traffic": {func(h *bed) { h.addDownPort("7") }, []string{"fix port|mlx5_0/2 is down"}},
		"down with an address": {func(h *bed) { h.addDownPort("0"); h.system.hasAddress = func(n string) bool { return n == "eth2" } },
			[]string{"fix port|mlx5_0/2"}},
		"down and named": {func(h *bed) { h.addDownPort("0"); h.config = "modules: {m: {device: mlx5_0, port: 2}}" }, []string{"fix port|mlx5_0/2"}},
		"all down":       {func(h *bed) { h.agent.ports[0].State = spec.StateDown }, []string{"fix port|mlx5_0/1 is down"}},
		"link-local GID": {func(h *bed) { h.agent.ports[0].GIDs[0].Addr = netip.MustParseAddr("fe80::1") }, []string{"note gid|dev bond0"}},
		"RoCE v1":        {func(h *bed) { h.agent.ports[0].GIDs[0].Type = spec.GIDRoCEv1 }, []string{"note gid|RoCE v1"}},

		"no inventory":       {func(h *bed) { h.Vacate("inventory.json") }, []string{"note inventory|There is no inventory|fabric_exporter-inventory.timer"}},
		"a stale inventory":  {func(h *bed) { h.setInventory(3*time.Hour, "", "") }, []string{"fix inventory|3 h old"}},
		"a broken inventory": {func(h *bed) { h.Write("inventory.json", "{") }, []string{"fix inventory|not an inventory file"}},
		"an inventory without lldpd": {func(h *bed) {
			h.setInventory(0, "", `, "problems": [{"detail": "lldp", "text": "No lldpd.", "fix": "Install it."}]`)
		},
			[]string{"note inventory|No lldpd.|Install it."}},
		"a cable map":           {func(h *bed) { h.setCables("gpu1,eth0,leaf,1") }, nil},
		"a broken cable map":    {func(h *bed) { h.setCables("gpu1,eth0,leaf,") }, []string{"fix cable_map|cables.csv:2"}},
		"a map of other hosts":  {func(h *bed) { h.setCables("gpu2,eth0,leaf,1") }, []string{"note cable_map|no row for this host"}},
		"a map of another port": {func(h *bed) { h.setCables("gpu1,mlx5_7,leaf,1") }, []string{"note cable_map|cables.csv:2|mlx5_7"}},
		"miswired": {func(h *bed) {
			h.setCables("gpu1,eth0,leaf,1")
			h.setInventory(0, `"neighbours": [{"switch": "leaf", "switch_port": "2"}],`, "")
		}, []string{"fix cable|leads to leaf 2|The map says leaf 1"}},
		"low light": {func(h *bed) {
			h.setInventory(0, `"modules": [{"lanes": [{"lane": 2, "receive_watts": 7.41e-5}], "receive_thresholds_watts": {"low_warning": 1e-4, "high_warning": 1}}],`, "")
		}, []string{"fix link|Receive power is low on lane 2 (-11.3 dBm)"}},
		"ACS": {func(h *bed) { h.setInventory(0, `"acs": {"redirecting_bridges": ["0000:00:01.0"]},`, "") }, []string{"note acs|mlx5_0 (0000:00:01.0)"}},

		"PFC, unmarked":           {func(h *bed) { h.setPFC(nil, 3) }, []string{"fix pfc|priority 3 of eth0, eth1|{dscp: 26, service_level: 3}"}},
		"PFC, marked":             {func(h *bed) { h.setPFC(nil, 3); h.config = "defaults: {dscp: 26}" }, nil},
		"PFC by service level":    {func(h *bed) { h.setPFC(nil, 3); h.config = "defaults: {service_level: 3}" }, nil},
		"PFC for priority 0":      {func(h *bed) { h.setPFC(nil, 0) }, nil},
		"PFC by a table":          {func(h *bed) { h.setPFC(map[int]int{26: 5}, 5); h.config = "defaults: {dscp: 26}" }, nil},
		"PFC, against its table":  {func(h *bed) { h.setPFC(map[int]int{26: 1, 40: 3}, 3); h.config = "defaults: {dscp: 26}" }, []string{"fix pfc|{dscp: 40}"}},
		"memlock of 64 KiB":       {func(h *bed) { h.setMemlock(64*spec.KiB, false) }, []string{"fix memlock|64KiB|ulimit -l"}},
		"memlock that is ignored": {func(h *bed) { h.setMemlock(64*spec.KiB, true) }, []string{"note memlock|64KiB|CAP_IPC_LOCK"}},
		"memlock of 8 MiB":        {func(h *bed) { h.setMemlock(8*spec.MiB, false) }, []string{"note memlock|8MiB"}},
		"memlock of 8 MiB for 8 ports": {func(h *bed) {
			h.setMemlock(8*spec.MiB, false)
			h.agent.ports = slices.Repeat(h.agent.ports, 8)
		}, []string{"fix memlock|8MiB"}},
		"memlock that is enough": {func(h *bed) { h.setMemlock(spec.GiB, false) }, nil},

		"no counters": {func(h *bed) { h.Vacate("sys/class/infiniband/mlx5_0/ports/1/counters") }, []string{"note container|not zero|container"}},
		"no counters in a container": {func(h *bed) { h.Vacate("sys/class/infiniband/mlx5_0/ports/1/counters"); h.leaveNetwork() },
			[]string{"fix container|mlx5_0|hides them|--network host"}},
		"a network of its own": {(*bed).leaveNetwork, []string{"note container|network namespace"}},
		"cgroup": {func(h *bed) {
			h.Write("sys/fs/cgroup/system.slice/rdma.max", "mlx5_0 hca_handle=0 hca_object=max \n")
			h.Write("sys/fs/cgroup/system.slice/job.scope/rdma.max", "mlx5_0 hca_handle=max hca_object=max \n")
		}, []string{"fix container|hca_handle=0|system.slice/rdma.max"}},

		"no RDS":              {func(h *bed) { h.Vacate("sys/module") }, []string{"note rds|rds is not loaded|modprobe rds_rdma"}},
		"no RDS, in use":      {func(h *bed) { h.Vacate("sys/module"); h.config = "peers: {rds_connections: true}" }, []string{"fix rds|rds is not loaded"}},
		"no RDS transport":    {func(h *bed) { h.Vacate("sys/module/rds_tcp") }, []string{"note rds|without a transport"}},
		"the other transport": {func(h *bed) { h.config = rdsModule + ", tos: 4}}" }, []string{`fix rds|rds_rdma is not loaded, and "cells"`}},
		"RDS tables": {func(h *bed) {
			h.system.rdsTables = func() (*rdsinfo.Snapshot, error) {
				return &rdsinfo.Snapshot{Errors: map[rdsinfo.Table]error{rdsinfo.Paths: rdsinfo.ErrUnsupported, rdsinfo.Sockets: rdsinfo.ErrTooLarge}}, nil
			}
		}, []string{"fix rds|sockets cannot be read"}},
		"RDS sandboxed": {func(h *bed) {
			h.system.rdsTables = func() (*rdsinfo.Snapshot, error) { return nil, errors.New("refused") }
		}, []string{"fix rds|AF_RDS"}},

		"another version": {func(h *bed) { h.addPeer("gpu2", "9.9") }, []string{"note version|runs 9.9", "note rail|no RDMA port"}},
		"another name": {func(h *bed) { h.addPeer("node7", ""); h.agent.admits = false },
			[]string{"note allow|calls itself node7|--host.name gpu2", "note rail"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newBed(t)
			c.change(h)
			got := slices.DeleteFunc(h.examine(t).Findings, func(f Finding) bool { return f.Level == OK })
			if len(got) != len(c.want) {
				t.Fatalf("got %+v, want %q", got, c.want)
			}
			for i, f := range got {
				parts := strings.Split(c.want[i], "|")
				lacks := func(part string) bool { return !strings.Contains(f.Text+f.Fix, part) }
				if parts[0] != string(f.Level)+" "+f.Check || slices.ContainsFunc(parts[1:], lacks) || f.Fix == "" {
					t.Errorf("got %+v, want %q with a fix", f, c.want[i])
				}
			}
		})
	}
}

func TestLibibverbsIsNotAskedWhereThatWouldLoadAModule(t *testing.T) {
	for _, missing := range []string{"sys/class/infiniband", "sys/class/infiniband_verbs"} {
		h := newBed(t)
		h.Add("sys/module/ib_core/initstate = live")
		h.Vacate(missing)
		h.system.provided = func() []string { h.agent.asked = true; return nil }
		if report := h.examine(t); h.agent.asked || report.ToFix() != 1 {
			t.Errorf("without %s: asked is %v, and the findings are %+v", missing, h.agent.asked, report.Findings)
		}
	}
}

func TestWorkThatHangsIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := make(chan int)
		defer close(hang)
		if _, finished := within(t.Context(), func() int { return <-hang }); finished {
			t.Error("it finished")
		}
	})
}

func TestText(t *testing.T) {
	var out strings.Builder
	err := Report{Host: "a", Findings: []Finding{
		{Level: OK, Check: "port", Text: "evil\x1b[2J\nname is up."},
		{Level: Fix, Check: "subnet_manager", Text: "None.", Fix: "Start one for this subnet, with `systemctl enable --now opensm` here."},
		{Level: Fix, Check: "subnet_manager", Text: "Nor here.", Fix: "Start one for this subnet, with `systemctl enable --now opensm` here."},
	}}.WriteText(&out, 70)
	want := "ok    port            evil?[2J name is up.\n" +
		"FIX   subnet_manager  None.\n" +
		"FIX   subnet_manager  Nor here.\n" +
		"                      -> Start one for this subnet, with\n" +
		"                      `systemctl enable --now opensm` here.\n" +
		"\n2 things to fix on a.\n"
	if out.String() != want || err != nil {
		t.Errorf("%v, got:\n%swant:\n%s", err, &out, want)
	}
}
