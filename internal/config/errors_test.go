package config

import (
	"fmt"
	"strings"
	"testing"
)

func repeated(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format, i)
	}
	return b.String()
}

// Each message starts with the file's name, which the table leaves out.
var refusals = []struct{ text, want string }{
	{"\npeer: {}", `:2: unknown key "peer" (did you mean peers?): choose from allow, allow_gpu, allow_local_subnets, cables, data_ports,`},
	{"max_bit_error_rate: 1e7", `:1: max_bit_error_rate: "1e7" is not a share of bits`},
	{"paths: true", `:1: paths: expected keys, as in paths: {trace: true}`},
	{"paths: {trace: true, interval: 1ms}", `:1: paths.interval: 1ms is not from 10ms to 10s`},
	{"cables: ['']", `:1: cables: the path is empty`},
	{"peers:\n  Fanout: 2", `:2: peers: unknown key "Fanout" (did you mean fanout?)`},
	{"peers: {fanout:2}", `:1: peers: put a space after the colon of "fanout"`},
	{"allow: []\nallow: []", ":2: allow: it is already set on line 1"},
	{"- a", ":1: expected keys with values"},
	{"allow: []\n---\nallow: []", ":3: a second YAML document"},
	{"allow: []\npeers:\n  static: [gpu[01-04]]", ":3: not valid YAML: did not find expected ',' or ']'. Put quotes around a range"},
	{"peers:\n\tfanout: 1", ":2: not valid YAML: found character that cannot start any token. Indent with spaces"},
	{"allow: []\npeers:\n  static: \"gpu", ":3: not valid YAML"},
	{"allow: []\npeers: {fanout: 1", ":2: not valid YAML: did not find expected ',' or '}' on this line or below it"},
	{"allow: []\ndata_ports:\u00a01\npeers: {}", ":2: not valid YAML: could not find expected ':'. The line has a no-break space"},
	{"```yaml\n{}\n```", ":1: not valid YAML: found character that cannot start any token. Remove the Markdown fence"},
	{"limits: &a {<<: *a}", ":1: limits: merges with << are nested over 16 deep"},
	{"modules:\n  a: &a {}\n  b: &b {<<: [" + strings.Repeat("*a,", 999) + "]}\n  c: {<<: [" + strings.Repeat("*b,", 999) + "]}", ":4: with its aliases the file has over 500000 keys"},
	{strings.Repeat("#", int(MaxFileSize)+1), " is over the limit of 4MiB"},
	{"modules:\n  a: {tcp: {}, prober: tcp}", ":2: modules.a.prober: that is blackbox_exporter's key"},
	{"\nexpect: {port: 8}", `:2: expect: unknown key "port" (did you mean ports?)`},
	{"expect:\n- ports: 8\n- ports: 0", `:3: expect.ports: "0" is not a whole number from 1 to 1024`},
	{"expect:\n  ports: 8\n  rate: 400", `:3: expect.rate: "400" is ambiguous: write 400Gbit/s`},
	{"expect: {rate: 90%}", ":1: expect.rate: a link's rate cannot be a percentage"},
	{"expect:\n  mtu: 9000", `:2: expect.mtu: "9000" is not an RDMA MTU`},
	{"expect:\n- match: {role: gpu}", ":2: expect: the entry is empty"},
	{"expect: {}", ":1: expect: the entry is empty"},
	{"expect: 8", ":1: expect: expected keys with values"},
	{"expect: [" + strings.Repeat("{ports: 1},", maxExpectations+1) + "]", ":1: expect: there may be at most 256 entries"},
	{"peers: [a, b]", ":1: peers: hosts go under a key of their own"},
	{"peers:\n  fanout:", ":2: peers.fanout: it has no value"},
	{"peers: {fanout: [1]}", ":1: peers.fanout: expected a single value"},
	{"peers: {fanout: 0}", `:1: peers.fanout: "0" is not a whole number from 1 to 1024`},
	{"peers: {static: {a: b}}", ":1: peers.static: expected a list"},
	{"peers:\n  static:\n  - a\n  - b[2-1]", `:4: peers.static: "b[2-1]": the range 2-1 runs backwards`},
	{"peers: {static: 'http://a'}", `:1: peers.static: target "http://a" is a URL`},
	{"peers: {static: ['a[1-60000]', 'b[1-60000]']}", ":1: peers.static: the static peers are over the limit of 100000"},
	{"peers: {files: 'a['}", `:1: peers.files: "a[" is not a path or a pattern`},
	{"peers: {dns: 'a b'}", `:1: peers.dns: "a b" is not a name in DNS`},
	{"peers: {dns: 192.0.2.1}", ":1: peers.dns: 192.0.2.1 is an address: list it under peers.static"},
	{"peers: {http: 'me:hunter2@sd'}", ":1: peers.http: expected a URL"},
	{"peers: {rds_connections: maybe}", `:1: peers.rds_connections: "maybe" is neither true nor false`},
	{"allow: gpu001", `:1: allow: "gpu001" is neither an address nor a subnet`},
	{"exclude_devices: a, b", `:1: exclude_devices: "a, b" is not one device's name`},
	{"data_ports: 20-10", `:1: data_ports: "20-10" is not a range of ports`},
	{"rails: {a b: {devices: d}}", ":1: rails.a b: a name has up to 64"},
	{"rails: {r: {}}", ":1: rails.r: a rail needs devices or subnets"},
	{"rails: {r: {devices: 'd:1'}}", `:1: rails.r.devices: "d:1" is neither a device nor device/port`},
	{"rails:\n  a: {devices: d}\n  b: {devices: d/1}", ":3: rails.b: d/1 is also in rail a"},
	{"rails:\n  a: {subnets: 10.0.0.0/8}\n  b: {subnets: 10.1.0.0/16}", ":3: rails.b: 10.1.0.0/16 is also in rail a"},
	{"rails:\n" + repeated(257, "  r%[1]d: {devices: d%[1]d}\n"), ":258: rails.r256: there may be at most 256 rails"},
	{"limits: {max_duration: 5}", `:1: limits.max_duration: "5" has no unit: write 5us, 5ms, 5s or 5m`},
	{"limits: {max_memory: 256}", ":1: limits.max_memory: 256B is too little"},
	{"limits: {bandwidth_duty: 5}", `:1: limits.bandwidth_duty: "5" is not a share`},
	{"limits: {cpus: all}", `:1: limits.cpus: "all" is not a list of cores`},
	{"defaults:\n  dcsp: 1", `:2: defaults: unknown key "dcsp" (did you mean dscp?)`},
	{"defaults:\n  test: ping\n  transport: tcp", ":3: defaults.transport: ping does not run over tcp: choose ud or rds"},
	{"defaults: {duration: 2s, timeout: 1s}", ":1: defaults.duration: 2s does not fit in the timeout"},
	{"defaults: {duration: 31s}", ":1: defaults.duration: 31s is over limits.max_duration of 30s"},
	{"modules:\n  a:\n    intervall: 1s", `:3: modules.a: unknown key "intervall" (did you mean interval?)`},
	{"modules:\n  a:\n    test: red_lat", `:3: modules.a.test: "red_lat" is unknown (did you mean read_lat?)`},
	{"modules:\n  a:\n    test: write_bw\n    min_bandwidth: 400G", `:4: modules.a.min_bandwidth: "400G" is ambiguous`},
	{"modules:\n  a:\n    test: read_lat\n    flows: 2", ":4: modules.a.flows: it does not apply to read_lat over rc"},
	{"modules:\n  a:\n    duration: 2s\nlimits: {max_duration: 1s}", ":3: modules.a.duration: 2s is over limits.max_duration of 1s"},
	{"modules: {ping: {interval: 1ms}}", ":1: modules.ping.interval: 1ms is too short for ping: give at least 10ms"},
	{"modules: {a: {interval: 30ms}}", ":1: modules.a.interval: 30ms is too short for read_lat: give at least 100ms"},
	{"modules: {a: {match: {role: x}}}", ":1: modules.a.match: it only applies to a module that runs on a schedule"},
	{"modules: {a: {interval: 1s, match: {role: }}}", ":1: modules.a.match.role: give the label's value"},
	{"modules: {a/b: {}}", ":1: modules.a/b: a name has up to 64"},
	{"modules: {rds_connections: {}}", ":1: modules.rds_connections: this name is for the pings of peers.rds_connections"},
	{"modules:\n" + repeated(257, "  m%d: {}\n"), ":258: modules.m256: there may be at most 256 modules"},
	{"http_client:\n  tls_config:\n    cafile: x", `:3: http_client.tls_config: unknown key "cafile" (did you mean ca_file?)`},
	{"http_client: {basic_auth: {password:hunter2}}", `:1: http_client.basic_auth: put a space after the colon of "password"`},
	{"http_client: {basic_auth: hunter2}", ":1: http_client.basic_auth: expected keys with values"},
	{"http_client: {http_headers: {X-Key: {secrets: hunter2}}}", ":1: http_client.http_headers.X-Key.secrets: expected a list"},
	{"http_client: {enable_http2: hunter2}", ":1: http_client: yaml: unmarshal errors: line 1: cannot unmarshal !!str into bool"},
	{"http_client: {proxy_url: 'http://me:hunter2@a b'}", ":1: http_client: invalid character"},
	{"http_client: {bearer_token: hunter2, bearer_token_file: f}", ":1: http_client: at most one of"},
	{"http_client:\n  follow_redirects: true", ":2: http_client.follow_redirects: a peer's redirects are never followed"},
}

func TestRefusals(t *testing.T) {
	for _, r := range refusals {
		_, err := Parse("c.yml", []byte(r.text))
		if err == nil || !strings.HasPrefix(err.Error(), "c.yml"+r.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.70q\n got %.200v\nwant c.yml%s", r.text, err, r.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for i := 0; i <= len(full); i += 20 {
		f.Add(full[:i])
	}
	for _, r := range refusals {
		if len(r.text) < 200 {
			f.Add(r.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := Parse("c.yml", []byte(text))
		if err == nil {
			show(t, c)
		} else if !strings.HasPrefix(err.Error(), "c.yml:") {
			t.Errorf("an error without its place: %v", err)
		}
	})
}
