//go:build lab && dist

package packaging_test

import (
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// checkRPM runs the rpm's scripts in guest a, with Debian's rpm.
func checkRPM(t *testing.T, l *lab.Lab, first, next string) {
	a := l.Guest("a")
	const rpm = "rpm --dbpath /run/rpm --nodeps "
	pid := a.MustRun(t, "userdel fabric_exporter; "+rpm+"-i "+share(t, l, first)+" >/dev/null 2>&1; systemctl -q enable --now fabric_exporter; "+mainPID)
	passes(t, l, "test=read_lat&iterations=5")

	a.MustRun(t, "echo '# edited' >>"+config+"; "+rpm+"-U "+share(t, l, next))
	if now := a.MustRun(t, "grep -qx '# edited' "+config+"; systemctl -q is-active fabric_exporter; systemctl -q is-enabled fabric_exporter; "+mainPID); now == pid {
		t.Error("the old daemon still runs")
	}

	a.MustRun(t, rpm+"-e fabric-exporter; grep -qx '# edited' "+config+".rpmsave")
	if left := a.MustRun(t, "ps -o args= -u fabric_exporter || true; find /etc/systemd/system -name 'fabric_exporter*'"); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

// checkLateModule loads rdma_ucm in guest b after the unit has started.
func checkLateModule(t *testing.T, l *lab.Lab) {
	// udev is unpacked and not installed, or it would run in every lab.
	sh(t, `cd "$1"; apt-get -qq download udev; dpkg-deb -x udev_*.deb udev`, l.SharedDir())
	a, b := l.Guest("a"), l.Guest("b")
	const (
		unload = "systemctl stop fabric_exporter; rmmod rdma_ucm; systemctl start fabric_exporter; "
		probe  = "fabric_exporter probe b --test send_lat --rdma-cm --timeout 60s --iterations 5 --json || true"
	)
	b.MustRun(t, unload+"modprobe rdma_ucm")
	contains(t, a.MustRun(t, probe), `"success":false`, `"side":"peer"`)

	b.MustStart(t, "exec -a systemd-udevd /lab/udev/bin/udevadm")
	b.MustRun(t, `until /lab/udev/bin/udevadm control --ping; do sleep 1; ((++tries < 120)); done
		`+unload+`before=$(`+mainPID+`); modprobe rdma_ucm
		until [ "$(`+mainPID+`)" != "$before" ] && systemctl -q is-active fabric_exporter; do sleep 1; ((++tries < 240)); done`)
	contains(t, a.MustRun(t, probe), `"success":true`)
}
