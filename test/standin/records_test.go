package standin_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func TestRecordsOutliveTheProcess(t *testing.T) {
	a, b := connect(t, setup{a: "sl=3 class=104 label=9 timeout=14 reads=4 channel=1"})
	a.do("recv n=3")
	a.do("arm")
	a.post(standin.Write, "n=4 flags=8")
	a.post(standin.Read, "len=100")
	a.completes(success)
	a.post(standin.Read, "len=100")
	equal(t, "live", a.host.Live(), standin.Counts{QPs: 1, MRs: 1, CQs: 1, Channels: 1, PDs: 1, Contexts: 1})
	a.do("free what=qmchpx")
	a.kill()
	equal(t, "unreleased", a.host.Unreleased(), standin.Counts{})
	equal(t, "opens", a.host.Calls(standin.OpenDevice), 1)

	records := a.host.Records()
	qp, cq, mr := records.QPs[0], records.CQs[0], records.MRs[0]
	want := standin.QP{
		Object: standin.Object{ID: qp.ID, PID: a.cmd.Process.Pid, Device: "mlx5_0"},
		Number: b.host.Records().QPs[0].DestQP, Type: standin.RC, PD: mr.PD, SendCQ: cq.ID, RecvCQ: cq.ID,
		MaxSendWR: 256, MaxRecvWR: 512, MaxInline: 32, Destroyed: true,
		Attributes: standin.Attributes{
			State: standin.QPRTS, Port: 1, MTU: 1024, DestQP: b.host.Records().QPs[0].Number, RecvPSN: 0xfffffe, SendPSN: 0xfffffe,
			Access:        standin.RemoteWrite | standin.RemoteRead | standin.RemoteAtomic,
			MaxReadAtomic: 4, MaxDestReadAtomic: 16, MinRNRTimer: 12, Timeout: 14, RetryCount: 2, RNRRetry: 1,
			Path: standin.Path{
				Port: 1, ServiceLevel: 3, Global: true, DGID: netip.MustParseAddr("::ffff:198.18.1.2"),
				GIDIndex: 3, FlowLabel: 9, HopLimit: 64, TrafficClass: 104,
			},
		},
		Stats: standin.Stats{
			Posts: map[standin.Opcode]int{standin.Write: 4, standin.Read: 2}, Inline: 4, Signalled: 2,
			LongestList: 4, MostInFlight: 5, Bytes: 232, Receives: 3, MostReceives: 3,
		},
	}
	ignore := cmpopts.IgnoreFields(want, "Modifications", "Stats.CPUs")
	if diff := cmp.Diff(want, qp, ignore, cmpopts.EquateComparable(netip.Addr{})); diff != "" {
		t.Error(diff)
	}
	equal(t, "modifications", len(qp.Modifications), 3)
	equal(t, "has CPUs", len(qp.Stats.CPUs) > 0, true)
	equal(t, "CQ", cq, standin.CQ{Object: cq.Object, Size: 1024, Channel: true, Extended: true, Armed: 1})
	equal(t, "MR", [2]int{mr.Size, int(mr.Access)}, [2]int{bufferBytes, 15})
}

func TestHNSCongestion(t *testing.T) {
	device := standin.HNS()
	device.Congestion = standin.DCQCN | standin.HC3
	without := lone(t, device)
	without.do("open")
	without.fails(syscall.ENOENT, "qp congestion=1")
	without.host.SetLibHNS(true)
	p := start(t, without.host)
	p.do("open")
	p.fails(syscall.EOPNOTSUPP, "qp congestion=%d", standin.LDCP)
	p.fails(syscall.EINVAL, "qp congestion=%d", device.Congestion)
	p.do("qp congestion=%d", standin.HC3)
	equal(t, "record", p.host.Records().QPs[0].Congestion, standin.HC3)
}

func TestDeviceDescribesItself(t *testing.T) {
	device := standin.MLX5RoCE()
	device.Name, device.PCI, device.NUMANode = "rocep24s0f0", "0000:18:00.0", 1
	device.Ports[0].Rate, device.Ports[0].MTU = 200*standin.Gbit, 1024
	device.Ports[0].GIDs = map[int]standin.GID{10: standin.V1("198.18.1.1/24"), 211: standin.V2("fd00::1/64")}
	p := lone(t, device)
	p.host.Port().SetCounter("port_rcv_data", 250)
	dir := p.do("open").Text
	port := p.do("port")
	equal(t, "port", port.Text, "state 4 lid 0 mtu 3 width 2 speed 64 grh 1 slots 256 gids 10:v1 211:v2")
	equal(t, "an empty slot", syscall.Errno(port.Value), syscall.ENODATA)
	equal(t, "table reads", p.host.Calls(standin.QueryGIDTable), 1)
	equal(t, "ibdev_path", dir, filepath.Join(p.host.Sysfs(), "class/infiniband/rocep24s0f0"))
	pci, _ := filepath.EvalSymlinks(dir + "/device")
	equal(t, "PCI address", filepath.Base(pci), device.PCI)
	for name, want := range map[string]string{
		"device/numa_node": "1", "ports/1/state": "4: ACTIVE", "ports/1/rate": "200 Gb/sec (4X HDR)",
		"ports/1/link_layer": "Ethernet", "ports/1/counters/port_rcv_data": "250", "ports/1/counters/port_xmit_data": "0",
	} {
		got, _ := os.ReadFile(filepath.Join(dir, name))
		equal(t, name, string(got), want+"\n")
	}
	equal(t, "iWARP's transport", lone(t, standin.IWARP()).do("open plain=1").Value, 1)
}
