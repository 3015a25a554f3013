package inventory

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// heard is one neighbour as lldpcli writes it.
func heard(netdev, chassis, name, capability, idType, id, description string) string {
	return fmt.Sprintf(`{"name": %q, "via": "LLDP", "chassis": [{"id": [{"type": "mac", "value": %q}], "name": [{"value": "%s"}],
		"capability": [{"type": %q, "enabled": true}]}], "port": [{"id": [{"type": %q, "value": %q}], "descr": [{"value": %q}]}]}`,
		netdev, chassis, name, capability, idType, id, description)
}

func table(neighbours ...string) string {
	return `{"lldp": [{"interface": [` + strings.Join(neighbours, ",") + `]}]}`
}

func TestTheNameOfASwitchPort(t *testing.T) {
	for _, c := range []struct{ idType, id, description, want string }{
		{"ifname", "Ethernet1/17", "to gpu003", "Ethernet1/17"},
		{"mac", "02:00:00:00:00:11", "swp17", "swp17"},
		{"local", "531", "xe-0/0/17", "xe-0/0/17"},
		{"local", "Eth1/17", "gpu003:eth0", "Eth1/17"},
		{"mac", "02:00:00:00:00:11", "to gpu003 port 1", ""},
	} {
		got, err := decodeLLDP(strings.NewReader(table(heard("eth0", "02:00:00:00:00:01", "leaf", "Bridge", c.idType, c.id, c.description))))
		want := []fabric.Neighbour{{Source: fabric.FromLLDP, Netdev: "eth0", Switch: "leaf", SwitchPort: c.want, SwitchID: "02:00:00:00:00:01", PortID: c.id}}
		if diff := cmp.Diff(want, got["eth0"]); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
}

func TestTheNameOfAnInfiniBandSwitch(t *testing.T) {
	for description, want := range map[string]string{"MF0;leaf-3:MQM8700/U1": "leaf-3", "Quantum-2 Mellanox Technologies": "", "ib leaf 3": "ib leaf 3"} {
		if got := switchName(description); got != want {
			t.Errorf("%q gives %q", description, got)
		}
	}
}

// bed is a host with one RoCE port, and a program in the place of lldpcli.
type bed struct {
	*Taker
	sysfstest.Tree
	now  time.Time
	file File
}

var port = spec.PortID{Device: "mlx5_0", Number: 1}

func newBed(t *testing.T) *bed {
	b := &bed{now: time.Unix(1e9, 0), Tree: sysfstest.New(t, "[class/infiniband/mlx5_0/ports/1]\nstate = 4: ACTIVE\nlink_layer = Ethernet\ngid_attrs/ndevs/0 = eth0")}
	b.Taker = NewTaker(Options{Sysfs: b.Root, MaxAge: DefaultMaxAge})
	b.module = func(string) (fabric.Module, error) { return fabric.Module{Serial: "S1", Temperature: new(40.0)}, nil }
	t.Setenv("PATH", filepath.Join(b.Root, "bin"))
	b.lldpcli(t, "printf %s '"+table(heard("eth0", "m1", "leaf", "Bridge", "ifname", "swp17", ""))+"'")
	return b
}

func (b *bed) lldpcli(t *testing.T, script string) {
	if err := os.WriteFile(b.Vacate("bin/lldpcli"), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
}

func (b *bed) take(t *testing.T, after time.Duration) Port {
	b.now = b.now.Add(after)
	b.file = b.Take(t.Context(), b.file, b.now)
	return b.file.Port(port)
}

func TestWhatIsMissingCostsOnlyItsDetail(t *testing.T) {
	hearing := func(neighbours ...string) func(*bed) {
		return func(b *bed) { b.lldpcli(t, "printf %s '"+table(neighbours...)+"'") }
	}
	failing := func(err error) func(*bed) {
		return func(b *bed) { b.module = func(string) (fabric.Module, error) { return fabric.Module{}, err } }
	}
	leaf, other := heard("eth0", "m1", "leaf", "Bridge", "ifname", "swp17", ""), heard("eth0", "m2", "gpu9", "Station", "ifname", "eth0", "")
	for name, c := range map[string]struct {
		change              func(*bed)
		neighbours, modules int
		problem             string
	}{
		"nothing":              {func(*bed) {}, 1, 1, ""},
		"no lldpcli":           {func(b *bed) { b.Vacate("bin") }, 0, 1, "apt install lldpd"},
		"no lldpd":             {func(b *bed) { b.lldpcli(t, "echo '2027 [WARN/control] unable to connect' >&2; exit 1") }, 0, 1, "asked: unable to connect. `systemctl"},
		"nonsense":             {func(b *bed) { b.lldpcli(t, "echo '<lldp/>'") }, 0, 1, "cannot be parsed"},
		"a silent switch":      {hearing(), 0, 1, "eth0 hears no LLDP neighbour"},
		"a host beside it":     {hearing(other, leaf, leaf), 1, 1, ""},
		"two switches":         {hearing(leaf, strings.Replace(leaf, "m1", "m3", 1)), 0, 1, "eth0 hears 2 neighbours"},
		"no right to a module": {failing(unix.EPERM), 1, 0, "CAP_NET_ADMIN"},
		"an old kernel":        {failing(unix.EOPNOTSUPP), 1, 0, "Linux 5.13"},
		"neither is wanted":    {func(b *bed) { b.Vacate("bin"); b.Skip = []Detail{LLDP, Modules} }, 0, 0, ""},
	} {
		b := newBed(t)
		c.change(b)
		got, problems := b.take(t, 0), ""
		for _, p := range b.file.Problems {
			problems += p.Text + " " + p.Fix
		}
		if len(got.Neighbours) != c.neighbours || len(got.Modules) != c.modules || !strings.Contains(problems, c.problem) || (problems == "") != (c.problem == "") {
			t.Errorf("%s: %+v, with %q", name, got, problems)
		}
	}
}

func TestAPortThatIsDownKeepsItsLastNeighbourAndModule(t *testing.T) {
	b := newBed(t)
	seen := b.take(t, 0).Neighbours[0].Seen
	b.lldpcli(t, `echo '{"lldp": [{}]}'`)
	b.module = func(string) (fabric.Module, error) { return fabric.Module{}, unix.EIO }
	kept := func(when string, p Port) {
		t.Helper()
		if len(p.Neighbours) != 1 || !p.Neighbours[0].Seen.Equal(seen) || len(p.Modules) != 1 || p.Modules[0].Serial != "S1" || p.Modules[0].Temperature != nil {
			t.Fatalf("%s: %+v", when, p)
		}
	}
	kept("after one silent minute", b.take(t, time.Minute))
	b.Add("class/infiniband/mlx5_0/ports/1/state = 1: DOWN")
	if kept("after a day down", b.take(t, 24*time.Hour)); b.file.Problems != nil {
		t.Errorf("an empty cage is a problem: %v", b.file.Problems)
	}
	b.Vacate("class/infiniband")
	kept("once the adapter has gone", b.take(t, time.Hour))
	b.Add("[class/infiniband/mlx5_0/ports/1]\nstate = 4: ACTIVE\nlink_layer = Ethernet\ngid_attrs/ndevs/0 = eth0")
	if p := b.take(t, time.Hour); len(p.Neighbours)+len(p.Modules) > 0 {
		t.Errorf("an active port keeps %+v", p)
	}
}

func TestNamesFromASwitchAreMadeSafe(t *testing.T) {
	b := newBed(t)
	b.lldpcli(t, "printf %s '"+table(heard("eth0", "m1", `\u001b[2J\nleaf`+strings.Repeat("x", 5000), "Bridge", "ifname", "swp17", ""))+"'")
	if got := b.take(t, 0).Neighbours[0].Switch; !strings.HasPrefix(got, "?[2J?leafx") || len(got) != longestName {
		t.Errorf("the switch is %q", got)
	}
}

func TestASilentNeighbourIsAskedLessAndLessOften(t *testing.T) {
	var refusal *Refusal
	start, tries := time.Unix(1e9, 0), 0
	for now := start; now.Sub(start) < 24*time.Hour; now = now.Add(time.Minute) {
		if refusal == nil || !now.Before(refusal.NextTry) {
			refusal, tries = refusal.after(now), tries+1
		}
	}
	if tries < 10 || tries > 15 {
		t.Errorf("%d tries in a day", tries)
	}
}

// version1 must open in every later release.
const version1 = `{"version": 1, "time": "2027-01-04T09:00:00Z", "expires": "2027-01-04T09:10:00Z", "ports": [{"device": "mlx5_0", "port": 1,
	"neighbours": [{"source": "infiniband", "switch": "leaf", "switch_port": "17", "switch_id": "0x0002c90300a1b2c0", "errors": {"switch_symbol_errors": 42}, "seen": "2027-01-04T09:00:00Z"}],
	"modules": [{"netdev": "eth0", "serial": "S1", "seen": "2027-01-04T09:00:00Z", "lanes": [{"lane": 2, "receive_watts": 0.001}]}],
	"acs": {"redirecting_bridges": ["0000:00:01.0"]}}]}`

func TestTheFile(t *testing.T) {
	f, err := decode("f", strings.NewReader(version1))
	p := f.Port(port)
	if err != nil || p.Neighbours[0].Errors[fabric.SwitchSymbolErrors] != 42 || *p.Modules[0].Lanes[0].Receive != 1e-3 || len(p.ACS.Redirecting) != 1 {
		t.Fatalf("%+v and %v", f, err)
	}
	for age, want := range map[time.Duration]bool{0: false, 9 * time.Minute: false, 10 * time.Minute: true, -time.Hour: true} {
		if f.Stale(f.Time.Add(age)) != want {
			t.Errorf("at an age of %s, stale is not %v", age, want)
		}
	}
	path := filepath.Join(t.TempDir(), "new", "inventory.json")
	if none, err := Read(path); !none.Time.IsZero() || err != nil {
		t.Errorf("without a file: %+v and %v", none, err)
	}
	err = f.Write(path)
	if again, errRead := Read(path); !cmp.Equal(f, again) || err != nil || errRead != nil {
		t.Errorf("read back: %+v, %v and %v", again, err, errRead)
	}
	for text, want := range map[string]string{
		"": "not an inventory file", "{}": `it needs "version"`, version1[:200]: "not an inventory file", `{"version": 2, "ports": 1}`: "has version 2",
		`{"ports": [` + strings.Repeat("{},", 1<<19): "over the limit of 1MiB",
	} {
		if _, err := decode("f", strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(version1)
	f.Add(table(heard("eth0", "m1", "leaf", "Bridge", "ifname", "swp17", "")))
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = decodeLLDP(strings.NewReader(text)) // it must not panic
		file, err := decode("f", strings.NewReader(text))
		if err != nil {
			return
		}
		for _, p := range file.Ports {
			ends, _ := p.FarEnds()
			if names := fmt.Append(nil, ends); bytes.ContainsAny(names, "\n\x1b") {
				t.Fatalf("%q", names)
			}
		}
	})
}
