//go:build cgo

package doctor_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/doctor"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// small keeps limits.max_memory under any memlock limit of the machine that runs the test.
const small = "limits: {max_memory: 64KiB}\n"

func launch(t *testing.T, host *standin.Host, config string, args ...string) *rig.Process {
	file := rig.ConfigFile(t, small+config)
	return rig.Launch(t, host.Env(), append(args, "--config.file", file, "--host.name", host.Name(), "--path.sysfs", host.Sysfs())...)
}

func examine(t *testing.T, host *standin.Host, config string, args ...string) outcome {
	t.Helper()
	p := launch(t, host, config, append([]string{"doctor", "--json"}, args...)...)
	code := p.Wait()
	return read(t, p.Output(), code)
}

// serve starts a daemon, and returns its address.
func serve(t *testing.T, host *standin.Host) (address string) {
	return rig.Serve(t, host.Env(), host.Name(), "", small, "--path.sysfs", host.Sysfs()).Address
}

func with(d standin.Device, edit func(*standin.Port)) standin.Device {
	edit(&d.Ports[0])
	return d
}

func TestOneHost(t *testing.T) {
	fabric := rig.Fabric(t, standin.Options{})
	roce := fabric.AddHost("roce", standin.MLX5RoCE(), with(standin.MLX5RoCE(), func(p *standin.Port) { p.MTU = 1024 }))
	examine(t, roce, "").toFix().
		says(doctor.OK, "port", "mlx5_0/1 is active", "400 Gbit/s", "MTU 4096", "GID 3 (198.18.1.1, roce_v2)").
		says(doctor.Note, "mtu", "mlx5_1/1 has an MTU of 1024")
	examine(t, roce, "defaults: {gid_index: 9}\nexclude_devices: [mlx5_1]").toFix("gid").says(doctor.Fix, "gid", "no GID at index 9")
	if records := roce.Records(); len(records.QPs)+len(records.MRs) > 0 {
		t.Errorf("it built something on the device: %+v", records)
	}
	roce.Fail(standin.OpenDevice, syscall.EIO)
	examine(t, roce, "").toFix("device", "device").says(doctor.Fix, "device", "mlx5_1 does not open")

	ib := fabric.AddHost("ib", with(standin.MLX5InfiniBand(), func(p *standin.Port) { p.LID = 17 }),
		with(standin.MLX5InfiniBand(), func(p *standin.Port) { p.State = standin.Down }))
	examine(t, ib, "").toFix().says(doctor.OK, "port", "LID 17").says(doctor.Note, "port", "mlx5_1/1 is down", "never cabled")
	examine(t, ib, "rails: {r1: {devices: [mlx5_1]}}").toFix("port")
	ib.Device("mlx5_1").Port(1).Update(func(p *standin.Port) { p.State = standin.Init })
	examine(t, ib, "").toFix("subnet_manager").says(doctor.Fix, "subnet_manager", "mlx5_1/1", "opensm")
}

func TestTwoHosts(t *testing.T) {
	keys := func(keys ...uint16) standin.Device {
		return with(standin.MLX5InfiniBand(), func(p *standin.Port) { p.PKeys = keys })
	}
	roce, list := standin.MLX5RoCE, func(devices ...standin.Device) []standin.Device { return devices }
	for name, c := range map[string]struct {
		ours, theirs []standin.Device
		check        func(outcome)
	}{
		"healthy": {list(roce(), roce()), list(roce(), roce()), func(o outcome) {
			o.toFix().says(doctor.OK, "allow").says(doctor.OK, "version").
				says(doctor.OK, "path", "mlx5_1/1 reaches mlx5_1/1", "rail 198.18.2.0/24", "MTU 4096", "roce_v2 GID 198.18.2.1 to 198.18.2.2")
		}},
		"a shared partition": {list(keys(0x8042)), list(keys(0xffff, 0x8042)), func(o outcome) { o.toFix().says(doctor.OK, "path", "partition 0x0042") }},
		"no shared partition": {list(keys(0x8042)), list(keys(0x8043)), func(o outcome) {
			o.toFix("path").says(doctor.Fix, "path", "do not share a partition")
		}},
		"no shared GID type": {list(roce()), list(with(roce(), func(p *standin.Port) { p.GIDTypes = []standin.GIDType{standin.RoCEv1} })), func(o outcome) {
			o.toFix("path").says(doctor.Fix, "path", "share no GID type")
		}},
		"the peer's MTU is smaller": {list(roce()), list(with(roce(), func(p *standin.Port) { p.MTU = 1024 })), func(o outcome) {
			o.toFix("mtu").says(doctor.Fix, "mtu", "4096 on mlx5_0/1, and 1024", "On 127.0.0.1:")
		}},
		"the peer's port is down": {list(roce()), list(with(roce(), func(p *standin.Port) { p.State = standin.Down })), func(o outcome) {
			o.toFix("path").says(doctor.Fix, "path", "the cause is on the peer", "is down")
		}},
		"rails in another order": {list(standin.OnRail(keys(0xffff), 0), standin.OnRail(keys(0xffff), 1)), list(standin.OnRail(keys(0xffff), 1), standin.OnRail(keys(0xffff), 0)),
			func(o outcome) {
				o.toFix().says(doctor.OK, "path", "mlx5_0/1 reaches mlx5_1/1").says(doctor.OK, "path", "mlx5_1/1 reaches mlx5_0/1")
			}},
		"a cable that leads elsewhere": {list(roce()), list(standin.OnRail(roce(), 1)), func(o outcome) {
			o.toFix("path").says(doctor.Fix, "path", "their pings fail")
		}},
		"one rail of two": {list(roce(), roce()), list(roce()), func(o outcome) { o.toFix().says(doctor.Note, "rail", "rail of mlx5_1/1") }},
		"no rail":         {list(roce()), list(keys(0xffff)), func(o outcome) { o.toFix("rail") }},
		"no device there": {list(roce()), nil, func(o outcome) { o.toFix("rail").says(doctor.Fix, "rail", "no RDMA port") }},
	} {
		t.Run(name, func(t *testing.T) {
			fabric := rig.Fabric(t, standin.Options{})
			a, b := fabric.AddHost("a", c.ours...), fabric.AddHost("b", c.theirs...)
			c.check(examine(t, a, "", serve(t, b)))
		})
	}
}

func TestCommandLine(t *testing.T) {
	host := rig.Fabric(t, standin.Options{}).AddHost("a", standin.MLX5RoCE())
	for args, want := range map[string]struct {
		code int
		text string
	}{
		"doctor":                   {0, "Nothing to fix on a."},
		"doctor 127.0.0.1:1":       {1, "refuses connections"},
		"doctor http://127.0.0.1/": {2, "host:port"},
	} {
		p := launch(t, host, "", strings.Fields(args)...)
		if code := p.Wait(); code != want.code || !strings.Contains(p.Output(), want.text) {
			t.Errorf("%s: exit code %d, want %v:\n%s", args, code, want, p.Output())
		}
	}
}

func TestGPUs(t *testing.T) {
	const rootPort, upstream = "0000:00:02.0", "0000:38:00.0"
	near, far := standin.MLX5RoCE(), standin.MLX5RoCE()
	near.PCI, near.Bridges = "0000:3a:00.0", []string{rootPort, upstream, "0000:39:00.0"}
	far.PCI, far.Bridges, far.NUMANode = "0000:b1:00.0", []string{"0000:00:03.0"}, 1
	h := rig.Fabric(t, standin.Options{}).AddHost("a", near, far)
	const module = "modules: {gpu: {test: write_bw, gpu: nearest}}\n"
	examine(t, h, "allow_gpu: true\n"+module).says(doctor.Fix, "gpu", "no NVIDIA GPU")

	h.AddGPU(standin.GPU{PCI: "0000:3c:00.0", Bridges: []string{rootPort, upstream, "0000:39:01.0"}})
	space := make([]byte, 4096)
	for _, bridge := range []string{rootPort, rootPort + "/" + upstream, rootPort + "/" + upstream + "/0000:39:00.0", "0000:00:03.0"} {
		rig.WriteFile(t, h.Sysfs()+"/devices/pci0000:00/"+bridge+"/config", string(space))
	}
	space[0x100], space[0x106] = 0x0d, 0x0c // ACS, which redirects
	rig.WriteFile(t, h.Sysfs()+"/devices/pci0000:00/"+rootPort+"/"+upstream+"/0000:39:01.0/config", string(space))
	examine(t, h, "").says(doctor.Note, "gpu", "allow_gpu: true").says(doctor.Note, "gpu", "modprobe nvidia-peermem")
	examine(t, h, module).says(doctor.Fix, "gpu", "allow_gpu: true")
	examine(t, h, "allow_gpu: true").says(doctor.Fix, "gpu", "modprobe nvidia-peermem").
		says(doctor.OK, "gpu", "mlx5_0 is 0000:3c:00.0, on the adapter's PCIe switch").
		says(doctor.Note, "gpu", "mlx5_1 is 0000:3c:00.0, on another NUMA node").says(doctor.Note, "acs", "ACS at 0000:39:01.0 sends")
	h.LoadPeermem()
	examine(t, h, "allow_gpu: true").says(doctor.OK, "gpu", "nvidia-peermem is loaded")
}
