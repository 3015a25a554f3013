package config

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const full = `peers:
  static: [gpu001, "gpu[001-003]:9000", GPU001]
  files: [peers/*.json]
  dns: [fabric.example]
  http: ["https://me:hunter2@sd.example/hosts?token=hunter2"]
  rds_connections: true
  fanout: 4
paths: {trace: true, interval: 250ms}
modules:
  write_bw: &heavy {interval: 10m, min_bandwidth: 90%, size: 64KiB}
  reads: {<<: *heavy, test: read_bw, interval: 1h, duration: 40s}
  cells: {test: ping, transport: rds, interval: 1s, match: {role: storage}}
allow: [10.20.1.5/16, "::ffff:192.0.2.1"]
allow_local_subnets: false
rails:
  r0: {devices: [mlx5_0/1], subnets: [10.1.0.0/16]}
exclude_devices: [mlx5_bond_*]
data_ports: 19880-19911
defaults: {dscp: 26}
limits: {max_duration: 1m, bandwidth_duty: 0.00001, bandwidth_burst: 5s, max_port_load: 10%,
  max_sessions: 3, max_pollers: 1, cpus: "0-2,8", max_memory: 1GiB, pause_file: pause}
http_client:
  tls_config: {ca_file: ca.pem}
  basic_auth: {username: me, password: hunter2}
`

func parse(t *testing.T, text string) *Config {
	t.Helper()
	c, err := Parse("/etc/fe/c.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func show(t *testing.T, c *Config) string {
	t.Helper()
	text, err := c.YAML()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{}, URL{}), cmpopts.IgnoreUnexported(Peers{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEveryKey(t *testing.T) {
	c, subnet := parse(t, full), netip.MustParsePrefix
	equal(t, "peers", c.Peers, Peers{
		Static: []spec.Target{{Host: "gpu001", Port: 19879}, {Host: "gpu001", Port: 9000}, {Host: "gpu002", Port: 9000}, {Host: "gpu003", Port: 9000}},
		Files:  []string{"/etc/fe/peers/*.json"}, DNS: []spec.Target{{Host: "fabric.example", Port: 19879}},
		HTTP: []URL{{"https://me:hunter2@sd.example/hosts?token=hunter2"}}, RDSConnections: true, Fanout: 4,
	})
	equal(t, "policy", c.Policy, spec.Policy{
		Allow:          []netip.Prefix{subnet("10.20.0.0/16"), subnet("192.0.2.1/32")},
		Rails:          []spec.Rail{{Name: "r0", Devices: []string{"mlx5_0/1"}, Subnets: []netip.Prefix{subnet("10.1.0.0/16")}}},
		ExcludeDevices: []string{"mlx5_bond_*"}, DataPorts: spec.PortRange{First: 19880, Last: 19911},
		Limits: spec.Limits{MaxDuration: time.Minute, BandwidthDuty: 0.00001, BandwidthBurst: 5 * time.Second, MaxPortLoad: 0.1,
			MaxSessions: 3, MaxPollers: 1, CPUs: []int{0, 1, 2, 8}, MaxMemory: spec.GiB, PauseFile: "/etc/fe/pause"},
		Paths: spec.Tracing{Trace: true, Interval: 250 * time.Millisecond},
	})
	m := c.Modules
	equal(t, "modules", len(m), 4)
	equal(t, "as written", m["write_bw"].Written.Values(), spec.Values{"test": "write_bw", "min_bandwidth": "90%", "size": "64KiB"})
	equal(t, "resolved", m["reads"].Spec.Values(), spec.Values{"test": "read_bw", "transport": "rc", "min_bandwidth": "90%", "size": "64KiB", "duration": "40s", "dscp": "26"})
	equal(t, "own key over a merged one", m["reads"].Interval, time.Hour)
	equal(t, "a default that does not apply", m["cells"].Spec.Values(), spec.Values{"test": "ping", "transport": "rds"})
	equal(t, "connections", m[ConnectionsModule].Spec.Values(), spec.Values{"test": "ping", "transport": "rds"})
	equal(t, "match", []bool{m["cells"].Match.Selects(func(name string) string { return map[string]string{"role": "Storage"}[name] }), m["cells"].Match.Selects(func(string) string { return "" })}, []bool{true, false})
	equal(t, "client", []string{c.HTTPClient.TLSConfig.CAFile, string(c.HTTPClient.BasicAuth.Password)}, []string{"/etc/fe/ca.pem", "hunter2"})
	equal(t, "TLS, redirects", []bool{c.TLS, c.HTTPClient.FollowRedirects}, []bool{true, false})
}

func TestDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "{}", "---\n", "peers:\nmodules:\nlimits:\nhttp_client: {}"} {
		equal(t, text, show(t, parse(t, text)), show(t, Default()))
	}
	m := parse(t, "defaults: {dscp: 26}").Modules
	equal(t, "ping", m["ping"].Spec.Values(), spec.Values{"test": "ping", "transport": "ud", "dscp": "26"})
	equal(t, "intervals", []time.Duration{m["ping"].Interval, m["read_lat"].Interval}, []time.Duration{100 * time.Millisecond, 30 * time.Second})
	equal(t, "no modules", len(parse(t, "modules: {}").Modules), 0)
}

func TestShownConfigurationHidesSecretsAndLoads(t *testing.T) {
	for _, text := range []string{full, "", "http_client: {tls_config: {}}"} {
		c := parse(t, text)
		shown := show(t, c)
		if strings.Contains(shown, "hunter2") {
			t.Errorf("a secret shows in:\n%s", shown)
		}
		again := parse(t, shown)
		equal(t, "shown again", show(t, again), shown)
		equal(t, "policy", again.Policy, c.Policy)
		equal(t, "TLS", again.TLS, c.TLS)
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	utf16 := "\xff\xfe" + strings.Join(strings.Split(full, ""), "\x00") + "\x00"
	for name, text := range map[string]string{
		"BOM and CRLF":  "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"),
		"UTF-16":        utf16,
		"comments":      "---\n" + strings.ReplaceAll(full, "\n", "   # note \n\n") + "---\n",
		"case":          strings.NewReplacer("true", "Yes", "read_bw", "READ_BW", "rds,", "RDS,", "10m", "10M", "fabric.", "Fabric.").Replace(full),
		"single values": strings.NewReplacer("[peers/*.json]", "peers/*.json", "[fabric.example]", "fabric.example", "[mlx5_0/1]", "mlx5_0/1").Replace(full),
		"64k":           strings.Replace(full, "64KiB", "64k", 1),
		"65536":         strings.Replace(full, "64KiB", "65536", 1),
		"list of cores": strings.Replace(full, `"0-2,8"`, "[8, 0-2]", 1),
	} {
		equal(t, name, show(t, parse(t, text)), show(t, parse(t, full)))
	}
}

func TestReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yml")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Load(path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("a missing file: %v", err)
	}
	write("peers: {static: a}")
	c, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := c.AddPeers("a,b"); err != nil || len(c.Peers.Static) != 2 {
		t.Fatal(c.Peers.Static, err)
	}
	if err := c.AddPeers("b["); err == nil || !strings.HasPrefix(err.Error(), "--peer: ") {
		t.Errorf("a bad peer: %v", err)
	}
	write("")
	if _, err := c.Reload(); err == nil || !strings.Contains(err.Error(), "half-written") {
		t.Errorf("an emptied file: %v", err)
	}
	write("peers: {static: c}")
	if c, err = c.Reload(); err != nil || len(c.Peers.Static) != 3 {
		t.Fatal(c, err)
	}
}
