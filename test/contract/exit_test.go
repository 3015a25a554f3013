package contract_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/contract"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// roomy lets every test run at once, whatever the machine's own pause file says.
const roomy = "limits: {bandwidth_duty: 1, bandwidth_burst: 1h, max_pollers: 8, pause_file: ''}\n"

// twoHosts returns a and b, which have the same addresses each time.
func twoHosts(t *testing.T, device standin.Device) (a, b *standin.Host) {
	t.Helper()
	fabric := rig.Fabric(t, standin.Options{RoundTrip: 2 * time.Microsecond, Rate: standin.Gbit})
	return fabric.AddHost("a", device), fabric.AddHost("b", device)
}

// serve starts a daemon that has no peers, on a host without adapters.
func serve(t *testing.T, sysfs string, args ...string) *rig.Daemon {
	t.Helper()
	fabric := rig.Fabric(t, standin.Options{})
	return rig.Serve(t, fabric.AddHost("b").Env(), "b", "", roomy, append(args, "--path.sysfs", sysfs)...)
}

func TestContractOfExitCodes(t *testing.T) {
	host, _ := twoHosts(t, standin.MLX5RoCE())
	peer, mute := serve(t, t.TempDir()), serve(t, t.TempDir(), "--no-responder")
	// So little memory fits any memlock limit.
	good, bad := rig.ConfigFile(t, "limits: {max_memory: 64KiB}"), rig.ConfigFile(t, "limits: 1")
	probe := []string{"probe", "--transport=tcp", "--iterations=3", "--timeout=60s", "--config.file", rig.ConfigFile(t, roomy)}
	doctor := []string{"doctor", "--path.sysfs", host.Sysfs(), "--config.file"}
	const wrong = "--" + unknownName

	var lines []string
	for _, c := range []struct {
		when string
		args []string
	}{
		{"--config.check finds the file valid", []string{"serve", "--config.check", "--config.file", good}},
		{"--config.check finds the file invalid", []string{"serve", "--config.check", "--config.file", bad}},
		{"it cannot start", []string{"serve", "--config.file", bad, "--web.listen-address=127.0.0.1:0"}},
		{"the command line is wrong", []string{"serve", wrong}},
		{"every probe passed", slices.Concat(probe, []string{peer.Address})},
		{"the fabric is at fault", slices.Concat(probe, []string{peer.Address, "--max-rtt=1ns"})},
		{"something could not be tested", slices.Concat(probe, []string{peer.Address, mute.Address})},
		{"the fabric is at fault, and something could not be tested", slices.Concat(probe, []string{peer.Address, mute.Address, "--max-rtt=1ns"})},
		{"the command line is wrong", []string{"probe", wrong}},
		{"there is nothing to fix", slices.Concat(doctor, []string{good})},
		{"there is something to fix", slices.Concat(doctor, []string{bad})},
		{"the command line is wrong", []string{"doctor", wrong}},
		{"it has set, ended or shown the maintenance", []string{"maintenance", "--for=2h", "--maintenance.file", filepath.Join(t.TempDir(), "file")}},
		{"the file cannot be read or written", []string{"maintenance", "--maintenance.file", bad}},
		{"the command line is wrong", []string{"maintenance", "--for=2h", "--off"}},
		{"it has written or printed the inventory, even one that lacks a detail", []string{"inventory", "--path.sysfs", t.TempDir(), "--inventory.file", filepath.Join(t.TempDir(), "file")}},
		{"the file cannot be written", []string{"inventory", "--path.sysfs", t.TempDir(), "--inventory.file", filepath.Join(bad, "file")}},
		{"the command line is wrong", []string{"inventory", "--every=1h"}},
		{"--subnet can read no subnet", []string{"inventory", "--subnet", "--json", "--path.sysfs", t.TempDir()}},
		{"--config.check finds the files valid", []string{"fleet", "--config.check", "--peer", peer.Address}},
		{"it cannot start", []string{"fleet", "--config.file", bad, "--web.listen-address=127.0.0.1:0"}},
		{"the command line is wrong", []string{"fleet", wrong}},
		{"a host could not be judged", []string{"check", "--config.file", good, peer.Address}},
		{"a host is at fault", []string{"check", "--config.file", rig.ConfigFile(t, "expect: {ports: 1}"), peer.Address}},
		{"the command line is wrong", []string{"check", wrong}},
		{"there is no record of the span", []string{"explain", "--config.file", good, peer.Address}},
		{"the command line is wrong", []string{"explain", wrong}},
		{"a host could not be judged", []string{"accept", "--config.file", good, peer.Address}},
		{"a host is at fault", []string{"accept", "--config.file", rig.ConfigFile(t, "expect: {ports: 1}"), peer.Address}},
		{"the command line is wrong", []string{"accept", wrong}},
		{"RDS is not loaded", []string{"rds-info", "--path.sysfs", t.TempDir()}},
		{"the command line is wrong", []string{"rds-info", wrong}},
	} {
		lines = append(lines, fmt.Sprintf("%s %d when %s", c.args[0], rig.Launch(t, host.Env(), c.args...).Wait(), c.when))
	}
	peer.Signal(syscall.SIGTERM)
	contract.Check(t, contract.Exit, append(lines, fmt.Sprintf("serve %d when SIGTERM stops it", peer.Wait())))
}
