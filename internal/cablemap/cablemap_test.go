package cablemap

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	head  = "host,device,switch,switch_port,cable\n"
	clean = head + "gpu1,mlx5_0,leaf-1,Ethernet1/17,A17\ngpu2,mlx5_0,leaf-1,Ethernet1/18,A18\ngpu1,mlx5_1,leaf-2,17,\n"
)

func id(device string) spec.PortID { return spec.PortID{Device: device, Number: 1} }

var ports = []Port{
	{PortID: id("mlx5_0"), PCIAddress: "0000:10:00.0", Netdevs: []string{"eth0"}},
	{PortID: id("mlx5_1"), PCIAddress: "0000:20:00.0", Netdevs: []string{"eth1"}},
	{PortID: id("mlx5_bond_0"), Netdevs: []string{"eth2", "eth3", "bond0"}, Cables: 2},
}

func read(t *testing.T, text string, checkAll bool) (Map, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cables.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read([]string{path}, "gpu1", checkAll)
}

func TestASpreadsheetGivesTheSameCables(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(with(",", "\t", "\n", "\r\n"))
	want := map[spec.PortID][]fabric.DeclaredCable{
		id("mlx5_0"): {{Switch: "leaf-1", SwitchPort: "Ethernet1/17", Cable: "A17"}},
		id("mlx5_1"): {{Switch: "leaf-2", SwitchPort: "17"}},
	}
	for name, text := range map[string]string{
		"clean":                        clean,
		"letter case":                  with(head, "HOST,Device,Switch,Switch Port,Cable ID\n", "gpu1", "GPU1"),
		"semicolons":                   with(",", ";"),
		"Excel's hint":                 "sep=;\n" + with(",", ";"),
		"a byte-order mark":            "\ufeff" + with("\n", "\r\n"),
		"Unicode text":                 utf16,
		"empty rows":                   with("\n", "\n\n,,,,\n"),
		"a title":                      "Cabling of hall 2, \"as built\";,,\n\n" + clean,
		"a title in quotes":            "\"Cabling\nof hall 2\",,,,\n" + clean,
		"further columns":              "Rack," + with("\ngpu", "\nr1,gpu", "cable", "cable,Notes", "A17", "A17,\"3 m, \"\"new\"\"\nline \xe9\""),
		"another order":                "cable,switch_port,switch,port,device,host\nA17,Ethernet1/17,leaf-1,1,mlx5_0,gpu1\n,17,leaf-2,,mlx5_1,gpu1",
		"spaces":                       with(",", " ,\u00a0"),
		"headings and a second header": clean + "Rack 2,,,,\nRack 3\n" + head,
		"spare ports":                  clean + "gpu1,mlx5_9,,,\n,,leaf-1,Ethernet1/32,\n",
		"a row twice":                  clean + "gpu1,eth1,leaf-2,17,\n",
		"a number with a fraction":     with(",17,", ",17.0,"),
		"a domain":                     with("gpu1", "gpu1.example"),
		"the same name in a domain":    clean + "gpu1.other.example,mlx5_0,leaf-9,1,\n",
		"interfaces":                   with("mlx5_", "eth"),
		"PCI addresses":                with("mlx5_0", "0000:10:00.0", "mlx5_1", "20:00.0"),
		"ports":                        with("mlx5_0", "mlx5_0/1"),
	} {
		rows, err := read(t, text, true)
		got, unmatched, errMatch := rows.Match(ports)
		if diff := cmp.Diff(want, got); diff != "" || err != nil || errMatch != nil || unmatched != nil {
			t.Errorf("%s: %v, %v, %v (-want +got):\n%s", name, err, errMatch, unmatched, diff)
		}
	}
}

func TestAMistakeIsNamedWithItsLine(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", ":1: no row names the columns"},
		{"gpu1,mlx5_0,leaf-1,1\n", ":1: no row names the columns"},
		{"Title\n\nhost;device;switch;port\n", ":3: the header lacks the column switch_port"},
		{"PK\x03\x04\x14\x00\x06\x00", ":1: it is a workbook"},
		{strings.ReplaceAll(clean, "\n", "\r"), ":1: its lines end as on the classic Mac OS"},
		{"Title\n" + head + "\n,mlx5_0,leaf-1,1\n", ":4: the column host is empty"},
		{head + "gpu1,mlx5_0,leaf-1\n", ":2: the column switch_port is empty"},
		{head + "gpu1,mlx5_0,leaf-1,17-Jan\n", `:2: the spreadsheet has turned the switch_port into "17-Jan"`},
		{head + "gpu1,mlx5_0,leaf-1,1,2.231E+11\n", ":2: the spreadsheet has turned the cable"},
		{head + "gpu1,mlx5_0,l\xe9af,1\n", `:2: the switch "l\xe9af" is not UTF-8`},
		{head + "gpu1,mlx5_0,\"leaf\n1\",1\n", `:2: the switch "leaf\n1" has a line break`},
		{head + "gpu1,mlx5_0/x,leaf,1\n", `:2: the port "x" is not a number`},
		{clean + "gpu1,mlx5_2,\"leaf,1\ngpu2,mlx5_0,leaf,2\n", ":5: a quote is out of place"},
		{head + "gpu1,mlx5_0,leaf,1," + strings.Repeat("x", 200), ":2: the cable is over the limit"},
		{head + "gpu2,mlx5_0,leaf,1,," + strings.Repeat("x", 1<<20), ":2: the row is over the limit"},
		{head + strings.Repeat("gpu1,mlx5_0,leaf,1\n", 2000), ":1026: gpu1 has over 1024 rows"},
	} {
		if _, err := read(t, c.text, false); !errors.As(err, new(*config.LineError)) || !strings.Contains(err.Error(), "cables.csv"+c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnotherHostsMistakeFailsOnlyTheCheck(t *testing.T) {
	text := clean + "gpu2,mlx5_1,leaf-2,18-Jan\n"
	if rows, err := read(t, text, false); len(rows) != 2 || err != nil {
		t.Errorf("the daemon reads %v and %v", rows, err)
	}
	if _, err := read(t, text, true); !strings.Contains(fmt.Sprint(err), ":5: ") {
		t.Errorf("the check gives %v", err)
	}
}

func TestOnlyABondHasSeveralCables(t *testing.T) {
	rows, _ := read(t, clean+"gpu1,eth2,leaf-1,3\ngpu1,eth3,leaf-2,3\ngpu1,eth0,leaf-1,4\ngpu1,mlx5_1/2,leaf-1,5\n", true)
	got, unmatched, err := rows.Match(ports)
	if len(got[id("mlx5_bond_0")]) != 2 || got[id("mlx5_0")] != nil || len(got[id("mlx5_1")]) != 1 || len(unmatched) != 1 || unmatched[0].Line != 8 {
		t.Errorf("got %v, and %v match nothing", got, unmatched)
	}
	if text := fmt.Sprint(err); !strings.Contains(text, "cables.csv:7: mlx5_0/1 already has a cable") || !strings.HasSuffix(text, "cables.csv:2") {
		t.Errorf("the error is %v", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("\ufeffTitle\r\nHost;Device;Switch;Switch Port;Port\r\ngpu1;\"a\nb\";c;1.0;2\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		rows, err := parse("f", strings.NewReader(text), "gpu1", true)
		if mistake, ok := errors.AsType[*config.LineError](err); err != nil && (!ok || mistake.Line < 1) {
			t.Fatalf("%v names no line", err)
		}
		for _, row := range rows {
			if all := row.Switch + row.SwitchPort + row.Cable; row.Switch == "" || row.SwitchPort == "" || !utf8.ValidString(all) || strings.ContainsAny(all, "\n\x1b") {
				t.Fatalf("%+v", row)
			}
		}
	})
}
