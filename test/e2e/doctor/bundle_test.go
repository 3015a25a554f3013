//go:build cgo

package doctor_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/bundle"
	"github.com/fabric-exporter/fabric_exporter/internal/doctor"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

var addresses = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+|\b[0-9a-f]{4}:[0-9a-f]*:[0-9a-f:]*`)

// ofDevices returns the findings about devices and ports, with their addresses blanked. The others are about the process and its machine.
func (o outcome) ofDevices() (findings []string) {
	for _, f := range o.Findings {
		own := slices.Contains([]string{"config", "peers", "memlock", "rds"}, f.Check) || f.Subject == "libfabric" || (f.Check == "container" && !strings.Contains(f.Text, "counter"))
		if !own {
			findings = append(findings, addresses.ReplaceAllString(fmt.Sprint(f), "ADDRESS"))
		}
	}
	return findings
}

// wantReplay wants a bundle to hold none of the secrets, and its stand-in host to have the same findings.
func wantReplay(t *testing.T, original outcome, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(strings.ToLower(text), strings.ToLower(secret)) {
			t.Errorf("the bundle has %q:\n%s", secret, text)
		}
	}
	b, err := bundle.Read(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	replayed := examine(t, rig.Fabric(t, standin.Options{}).Replay("replayed", b), "")
	if diff := cmp.Diff(original.ofDevices(), replayed.ofDevices()); diff != "" || len(original.ofDevices()) < 2 {
		t.Errorf("(-original +replayed):\n%s\nof %q", diff, original.ofDevices())
	}
}

func TestABundleReplays(t *testing.T) {
	troubled := with(standin.Bond(), func(p *standin.Port) { p.Address, p.MTU = netip.MustParsePrefix("203.0.113.77/24"), 1024 })
	troubled.Files = map[string]string{
		"node_desc": "db7.example.org HCA-1", "node_guid": "b83f:d203:00a1:b2c0", "device/vpd": "SN MT2231X00417",
		"device/current_link_width": "8", "device/max_link_width": "16", "device/current_link_speed": "32.0 GT/s PCIe", "device/max_link_speed": "32.0 GT/s PCIe",
	}
	virtual, noProvider := standin.MLX5RoCE(), standin.Ionic()
	virtual.VirtualFunction, noProvider.NoProvider = true, true
	virtual.Ports = append(virtual.Ports, standin.Port{LinkLayer: standin.Ethernet, NoGIDTable: true})
	for name, devices := range map[string][]standin.Device{
		"DGX H100": standin.DGXH100(), "HGX B200": standin.HGXB200(2), "ConnectX-8": standin.ConnectX8(), "Pollara": standin.Pollara(2),
		"things to fix": {troubled, standin.MLX5RoCE(), virtual, noProvider},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "bundle.json")
			original := examine(t, rig.Fabric(t, standin.Options{}).AddHost("db7", devices...), "", "--bundle", file)
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			wantReplay(t, original, string(text), "db7", "example.org", "203.0.113", "cb00:714d", "b83f", "MT2231X00417")
		})
	}
}

// The file is of format version 1, from a lab guest. Every later release must replay it.
func TestABundleOfTheFirstFormatStillReplays(t *testing.T) {
	file, err := os.Open("testdata/bundle-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	b, err := bundle.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	examine(t, rig.Fabric(t, standin.Options{}).Replay("guest", b), "").toFix().says(doctor.OK, "port", "rxe0/1 is active", "MTU 1024", "roce_v2")
}

func TestABundleThatCannotBeWritten(t *testing.T) {
	p := launch(t, rig.Fabric(t, standin.Options{}).AddHost("a", standin.MLX5RoCE()), "", "doctor", "--bundle", filepath.Join(t.TempDir(), "missing", "b.json"))
	if p.Wait() == 0 || !strings.Contains(p.Output(), "write the bundle") {
		t.Error(p.Output())
	}
}
