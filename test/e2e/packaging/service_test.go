//go:build lab

package packaging_test

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

const (
	config  = "/etc/fabric_exporter/config.yml"
	slurm   = "/usr/share/fabric_exporter/slurm/"
	mainPID = "systemctl show -P MainPID fabric_exporter"
)

// fakeOpenibd notes when it is stopped while a process has an RDMA device open.
const fakeOpenibd = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/true
ExecStop=/bin/sh -c '! ls -l /proc/[0-9]*/fd 2>/dev/null | grep -q uverbs || touch /run/refused'
`

// nextDeb returns a later version whose own configuration differs too, which is the hard case for an upgrade.
func nextDeb(t *testing.T, first string) string {
	t.Helper()
	tree, out := filepath.Join(t.TempDir(), "tree"), filepath.Join(t.TempDir(), "next.deb")
	sh(t, `dpkg-deb -R "$1" "$2"; echo '## new' >>"$2$4"; sed -i 's/^Version: .*/Version: 9.0.0/' "$2/DEBIAN/control"
		dpkg-deb --root-owner-group -Znone -b "$2" "$3"`, first, tree, out, config)
	return out
}

// share copies a file to where the guests see it, and returns its path there.
func share(t *testing.T, l *lab.Lab, file string) string {
	t.Helper()
	sh(t, `cp "$1" "$2"`, file, l.SharedDir())
	return "/lab/" + filepath.Base(file)
}

// probeB has the daemon in a probe the one in b.
func probeB(t *testing.T, l *lab.Lab, options string) string {
	t.Helper()
	return sh(t, `curl -sS --noproxy '*' -m 120 "$1"`, l.Guest("a").URL()+"/probe?target=b&timeout=60s&debug=true&"+options)
}

func passes(t *testing.T, l *lab.Lab, options ...string) {
	t.Helper()
	for _, o := range options {
		contains(t, probeB(t, l, o), "\nprobe_success 1\n")
	}
}

// checkService follows the deb's life on two guests, from installation to removal.
func checkService(t *testing.T, l *lab.Lab, first string) {
	a, b := l.Guest("a"), l.Guest("b")
	// A guest would otherwise read the lists of all this machine's packages, and run their triggers.
	const dpkg = "dpkg --admindir /run/dpkg --force-depends "
	install := "mkdir -p /run/dpkg/{info,updates}; touch /run/dpkg/status; " + dpkg + "-i " + share(t, l, first) +
		"; systemctl is-active fabric_exporter; systemctl is-enabled fabric_exporter"
	for _, p := range []*lab.Process{a.MustStart(t, install), b.MustStart(t, install)} {
		must(t, p.Wait(t.Context()))
	}
	defer func() {
		if t.Failed() {
			t.Log(a.MustRun(t, "journalctl -u fabric_exporter -n 40 --no-pager"))
		}
	}()

	t.Run("sandbox", func(t *testing.T) {
		contains(t, a.MustRun(t, "cd /proc/$("+mainPID+`); ps -o user:20= -p "${PWD##*/}"; cat status limits | tr -s ' \t' ' '`),
			"fabric_exporter\n", "CapBnd: 0000000000000000", "CapEff: 0000000000000000", "NoNewPrivs: 1", "Seccomp: 2", "Max locked memory unlimited")
		report := a.MustRun(t, "systemd-analyze security --no-pager fabric_exporter")
		match := regexp.MustCompile(`Overall exposure level .*: ([\d.]+)`).FindStringSubmatch(report)
		if match == nil {
			t.Fatal(report)
		}
		if score, err := strconv.ParseFloat(match[1], 64); err != nil || score > 2.5 {
			t.Error(report)
		}
		t.Log(match[0])
	})

	t.Run("probes", func(t *testing.T) {
		passes(t, l, "test=read_lat&iterations=5", "test=send_lat&transport=ud&iterations=5", "test=send_lat&transport=rds&iterations=5",
			"test=ping&iterations=5", "test=ping&transport=rds&iterations=5", "test=read_lat&transport=rds&iterations=5",
			"test=send_lat&rdma_cm=true&iterations=5", "test=send_lat&transport=ofi&provider=verbs&iterations=5", "test=send_lat&transport=tcp&iterations=5")
		metrics := sh(t, `curl -sS --noproxy '*' "$1/metrics"`, a.URL())
		contains(t, metrics, "\nfabric_port_up{", "\nfabric_rds_connection_up{", "\nprocess_open_fds ")
		if failed := regexp.MustCompile(`(?m)^fabric_collector_success.* 0$`).FindAllString(metrics, -1); failed != nil {
			t.Error(failed)
		}
		checkNames(t, metrics)
	})

	t.Run("the units of fleet and of the subnet", func(t *testing.T) {
		contains(t, a.MustRun(t, `systemctl is-enabled fabric_exporter-{fleet,subnet} || true
			echo 'FLEET_ARGS="--peer a --peer b"' >/run/fleet.env; mkdir -p /run/systemd/system/fabric_exporter-fleet.service.d
			printf '[Service]\nEnvironmentFile=/run/fleet.env\n' >/run/systemd/system/fabric_exporter-fleet.service.d/peers.conf
			systemctl daemon-reload; systemctl start fabric_exporter-{fleet,subnet}; systemctl reload fabric_exporter-fleet
			timeout 120 sh -c 'until curl -s localhost:19878/metrics | grep "fabric_fleet_hosts.*reporting.* 2$"; do sleep 1; done'
			timeout 120 sh -c 'until journalctl -u fabric_exporter-subnet | grep "no active InfiniBand port"; do sleep 1; done'
			systemctl stop fabric_exporter-{fleet,subnet}; systemctl show -P Result fabric_exporter-{fleet,subnet}`), "disabled\ndisabled\n", "success\n\nsuccess")
	})

	t.Run("the commands for a set of hosts", func(t *testing.T) {
		report := a.MustRun(t, `cd /; fabric_exporter check a b
			fabric_exporter accept a b --duration 200ms
			fabric_exporter maintenance --for 1m; fabric_exporter maintenance --off
			fabric_exporter explain a b --from -1h || [ $? = 2 ]`)
		contains(t, report, "Fit for a job: yes", "Accepted: yes", "is in maintenance until", "Network: cannot tell")
	})

	edited := "modules: {edited: {test: send_lat, iterations: 5}}\n"
	t.Run("reload", func(t *testing.T) {
		pid := a.MustRun(t, mainPID)
		a.MustWriteFile(t, config, "no_such_key: 1\n")
		a.MustRun(t, "if systemctl reload fabric_exporter; then exit 1; fi")
		a.MustWriteFile(t, config, edited)
		a.MustRun(t, "systemctl reload fabric_exporter; timeout 120 sh -c 'until curl -s localhost:19879/config | grep -q edited; do sleep 0.2; done'")
		if now := a.MustRun(t, mainPID); now != pid {
			t.Errorf("process %s became %s", pid, now)
		}
	})

	t.Run("it makes way for a restart of the drivers", func(t *testing.T) {
		a.MustWriteFile(t, "/run/systemd/system/openibd.service", fakeOpenibd)
		a.MustRun(t, `systemctl daemon-reload; systemctl start openibd
			back() { timeout 120 sh -c 'until systemctl -q is-active fabric_exporter && ls -l /proc/$(`+mainPID+`)/fd | grep -q uverbs; do sleep 0.2; done'; }
			back; systemctl restart openibd; back
			systemctl stop openibd; systemctl start openibd; back
			[ ! -e /run/refused ]`)
	})

	t.Run("upgrade", func(t *testing.T) {
		const heavy = "test=write_bw&iterations=5"
		pid := a.MustRun(t, "SLURM_JOB_ID=1 "+slurm+"prolog; echo ARGS=--host.name=renamed >/etc/default/fabric_exporter; "+mainPID)
		a.MustRun(t, dpkg+"--force-confdef -i "+share(t, l, nextDeb(t, first))+" </dev/null")
		if now := a.MustRun(t, "systemctl -q is-active fabric_exporter; "+mainPID); now == pid {
			t.Error("the old daemon still runs")
		}
		if got := a.MustRun(t, "cat "+config); got != edited {
			t.Errorf("the configuration became %q", got)
		}
		contains(t, sh(t, `curl -sS --noproxy '*' "$1/metrics"`, a.URL()), `peer="renamed"`)
		passes(t, l, "module=edited")
		contains(t, probeB(t, l, heavy), `reason="paused"`)
		a.MustRun(t, "SLURM_JOB_ID=1 "+slurm+"epilog")
		passes(t, l, heavy)
	})

	t.Run("health check", func(t *testing.T) {
		must(t, a.WriteFile(t.Context(), "/usr/local/bin/scontrol", []byte(fakeSlurm), 0o755))
		a.MustRun(t, "ln -s scontrol /usr/local/bin/sinfo")
		const check = "env -i SLURMD_NODENAME=a NODES=a=idle,b=idle " + slurm + "healthcheck"
		contains(t, a.MustRun(t, check), "!scontrol")
		a.MustInject(t, 0, lab.LinkDown())
		rig.Eventually(t, func() (bool, string) {
			output, _ := a.Run(t.Context(), check)
			return strings.Contains(output, "scontrol update NodeName=a State=DRAIN Reason=fabric_exporter: rxe0/1 is down"), output
		})
	})

	t.Run("alerts name the cable", func(t *testing.T) { checkCables(t, l) })

	t.Run("watchdog", func(t *testing.T) {
		// The first timestamp is systemd's own, from the start. A later one is the daemon's.
		a.MustRun(t, `show() { systemctl show -P $1 fabric_exporter; }
			[ "$(show WatchdogUSec)" = 1min ]
			for _ in {1..120}; do
				if (($(show WatchdogTimestampMonotonic) - $(show ActiveEnterTimestampMonotonic) > 1000000)); then [ "$(show NRestarts)" = 0 ]; exit; fi
				sleep 1
			done; exit 1`)
	})

	t.Run("removal", func(t *testing.T) {
		a.MustRun(t, dpkg+"-r fabric-exporter; [ -e "+config+" ]")
		if left := a.MustRun(t, "ps -o args= -u fabric_exporter || true; ss -Hlnt sport = 19879; systemctl list-timers --no-legend 'fabric*'"); left != "" {
			t.Errorf("still running: %s", left)
		}
		a.MustRun(t, dpkg+"-P fabric-exporter")
		if left := a.MustRun(t, "shopt -s nullglob; echo /etc/fabric_exporte[r] /etc/{default,systemd/system/*}/fabric_exporter* /usr/{bin,share}/fabric_exporte[r]"); strings.TrimSpace(left) != "" {
			t.Errorf("left after a purge: %s", left)
		}
	})
}
