//go:build lab

package doctor_test

import (
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/doctor"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

const (
	run      = " fabric_exporter doctor --json "
	asNobody = " setpriv --reuid 65534 --regid 65534 --clear-groups"
)

// in runs a script in mounts of its own, so that what it hides stays hidden from nothing else.
func in(t *testing.T, g *lab.Guest, script string) outcome {
	t.Helper()
	output, err := g.Run(t.Context(), "unshare -m sh -ec "+lab.Quote(script))
	return read(t, output, lab.ExitCode(err))
}

func TestLab(t *testing.T) {
	program := product.Path(t)
	l := lab.New(t, lab.Options{RDS: lab.RDSNone})
	l.MustPut(t, program)
	a, b := l.Guest("a"), l.Guest("b")
	a.MustWriteFile(t, "/run/rds.yml", "modules: {cells: {test: ping, transport: rds}}")
	a.MustWriteFile(t, "/run/closed.yml", "allow_local_subnets: false")
	b.MustWriteFile(t, "/run/config.yml", "allow_local_subnets: false")
	daemon := b.MustStart(t, "exec fabric_exporter --config.file /run/config.yml")
	rig.Until(t, "the daemon", func() bool { return strings.Contains(daemon.Output(), "Listening on") })
	modules := func(t *testing.T) string { return a.MustRun(t, "cut -d' ' -f1 /proc/modules") }

	t.Run("allow", func(t *testing.T) {
		in(t, a, run+"b").toFix("allow").says(doctor.Fix, "allow", "b turns this host away", "192.0.2.1", `There: Add it to "allow"`)
		b.MustWriteFile(t, "/run/config.yml", "allow: [192.0.2.0/24]")
		b.MustRun(t, "curl -fsX POST localhost:19879/-/reload")
		in(t, a, run+"b --config.file /run/closed.yml").toFix("allow").says(doctor.Fix, "allow", "neither probes nor answers b", "192.0.2.2")
	})
	t.Run("healthy", func(t *testing.T) {
		before, sent := modules(t), a.MustHWCounters(t, 0)["sent_pkts"]
		in(t, a, asNobody+run).toFix()
		if a.MustHWCounters(t, 0)["sent_pkts"] != sent {
			t.Error("it sent on the fabric, though it was given no peer")
		}
		in(t, a, asNobody+run+"b --config.file /run/closed.yml --peer a --peer b").toFix().
			says(doctor.OK, "port", "rxe0/1 is active", "(192.0.2.1, roce_v2)").
			says(doctor.OK, "allow").says(doctor.OK, "peers", "as a").
			says(doctor.OK, "path", "rxe0/1 reaches rxe0/1", "rail 192.0.2.0/24", "MTU 1024", "roce_v2 GID 192.0.2.1 to 192.0.2.2").
			says(doctor.Note, "rds", "rds is not loaded", "modprobe")
		if after := modules(t); after != before {
			t.Errorf("it loaded a module:\n%s\n%s", before, after)
		}
	})
	t.Run("a bundle", func(t *testing.T) {
		const hostName = "node-17.rack4"
		original := in(t, a, "unshare -u sh -ec 'hostname "+hostName+";"+run+"--bundle /run/bundle.json'")
		identifiers := a.MustRun(t, `cd /sys/class; cat infiniband/rxe0/{node_guid,sys_image_guid,ports/1/gids/[01]} net/eth0/address
			ip -o address show dev eth0 | awk '{sub("/.*", "", $4); print $4}'`)
		wantReplay(t, original, a.MustRun(t, "cat /run/bundle.json"), append(strings.Fields(identifiers), "node-17", "rack4", "192.0.2.")...)
	})
	t.Run("a pod's address is not the host's", func(t *testing.T) {
		a.MustRun(t, `ip netns add pod; ip link add link eth0 name net1 type macvlan; ip link set net1 netns pod
			ip -n pod address add 10.9.0.9/24 dev net1; ip -n pod link set net1 up
			timeout 60 sh -c 'until grep -qs 0a09:0009 /sys/class/infiniband/rxe0/ports/1/gids/?; do sleep 0.1; done'`)
		defer a.MustRun(t, "ip -n pod link delete net1; ip netns delete pod")
		in(t, a, run).toFix().says(doctor.OK, "port", "rail 192.0.2.0/24")
	})
	t.Run("no libibverbs", func(t *testing.T) {
		in(t, a, "mount --bind /dev/null /usr/lib/*/libibverbs.so.1;"+run).toFix("library").
			says(doctor.Fix, "library", "libibverbs cannot be loaded", "apt install libibverbs1")
	})
	t.Run("no provider", func(t *testing.T) {
		in(t, a, "mount -t tmpfs none /etc/libibverbs.d;"+run).toFix("provider").says(doctor.Fix, "provider", "no provider for rxe0", "ibverbs-providers")
	})
	t.Run("device file", func(t *testing.T) {
		in(t, a, "mount -t tmpfs none /dev/infiniband;"+run).toFix("device_file").says(doctor.Fix, "device_file", "is missing")
		a.MustRun(t, "chmod 600 /dev/infiniband/uverbs0")
		in(t, a, asNobody+run).toFix("device_file").says(doctor.Fix, "device_file", "may not open", "chmod 0666 /dev/infiniband/uverbs0")
		a.MustRun(t, "chmod 666 /dev/infiniband/uverbs0")
	})
	t.Run("memlock", func(t *testing.T) {
		in(t, a, "ulimit -l 64;"+asNobody+run).toFix("memlock").says(doctor.Fix, "memlock", "64KiB", "ulimit -l unlimited")
		in(t, a, "ulimit -l 64;"+run).toFix().says(doctor.Note, "memlock", "64KiB", "CAP_IPC_LOCK")
	})
	t.Run("container", func(t *testing.T) {
		in(t, a, "unshare -n sh -ec 'mount -t sysfs none /sys;"+run+"'").says(doctor.Fix, "container", "No counter folder is shown for rxe0", "--network host")
	})
	t.Run("unequal MTUs", func(t *testing.T) {
		a.MustRun(t, "ip link set eth0 mtu 700")
		in(t, a, run+"b").toFix("mtu").says(doctor.Fix, "mtu", "512 on rxe0/1, and 1024", "ip link set eth0 mtu 1128")
		a.MustRun(t, "ip link set eth0 mtu 1128")
		in(t, a, run+"b").toFix()
	})
	t.Run("port down", func(t *testing.T) {
		a.MustInject(t, 0, lab.LinkDown())
		in(t, a, run).toFix("port").says(doctor.Fix, "port", "rxe0/1 is down", "ip link set eth0 up")
	})
	t.Run("RDS", func(t *testing.T) {
		in(t, a, run+"--config.file /run/rds.yml").toFix("rds").says(doctor.Fix, "rds", "rds is not loaded", "cells", "modprobe rds_tcp")
		a.MustRun(t, "test ! -e /sys/module/rds; modprobe rds_tcp")
		in(t, a, run+"--config.file /run/rds.yml").toFix().says(doctor.OK, "rds", "over TCP", "rdma_connections")
	})
	t.Run("it loads no module of RDMA", func(t *testing.T) {
		a.MustRun(t, "rdma link delete rxe0; rmmod rdma_rxe rdma_ucm rdma_cm iw_cm ib_cm ib_uverbs ib_core")
		before := modules(t)
		in(t, a, run).toFix("device").says(doctor.Fix, "device", "no RDMA device")
		a.MustRun(t, "fabric_exporter probe b --json | grep no_device")
		a.MustStart(t, "exec fabric_exporter --peer b")
		a.MustRun(t, "curl -fs --retry 60 --retry-delay 1 --retry-all-errors localhost:19879/peer/v1/host localhost:19879/metrics | grep -c no_device")
		if after := modules(t); after != before {
			t.Errorf("before:\n%s\nafter:\n%s", before, after)
		}
		a.MustRun(t, "ibv_devices || true; test -e /sys/module/ib_core") // as merely listing the devices does
	})
}
