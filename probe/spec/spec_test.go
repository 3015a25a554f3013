package spec

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func values(t *testing.T, query string) Values {
	t.Helper()
	parsed, err := url.ParseQuery(strings.ReplaceAll(query, "%", "%25"))
	if err != nil {
		t.Fatal(err)
	}
	v := Values{}
	for name := range parsed {
		v[name] = parsed.Get(name)
	}
	return v
}

func resolve(t *testing.T, query, defaults string) (Spec, error) {
	t.Helper()
	base, err := Parse(values(t, defaults))
	if err != nil {
		t.Fatal(err)
	}
	s, err := Parse(values(t, query))
	if err != nil {
		return s, err
	}
	return s.Resolve(base)
}

func TestResolve(t *testing.T) {
	for _, c := range []struct{ query, defaults, want string }{
		{"", "", "test=read_lat&transport=rc"},
		{"transport=TCP", "", "test=send_lat&transport=tcp"},
		{"test=ping", "", "test=ping&transport=ud"},
		{"test=stress", "", "test=stress&transport=rds"},
		{"test=ib_write_bw&transport=uc", "", "test=write_bw&transport=uc"},
		{"test=rc_rdma_read_lat", "", "test=read_lat&transport=rc"},
		{"test=ud_bi_bw", "", "test=send_bw&transport=ud&bidirectional=true"},
		{"test=rds-ping", "", "test=ping&transport=rds"},
		{"size=64k&pkey=32834&verify=Yes", "", "test=read_lat&transport=rc&size=64KiB&pkey=0x8042&verify=true"},
		{"", "dscp=26&tos=4", "test=read_lat&transport=rc&dscp=26"},
		{"transport=rds", "dscp=26&tos=4", "test=send_lat&transport=rds&tos=4"},
		{"dscp=0", "dscp=26", "test=read_lat&transport=rc&dscp=0"},
		{"test=read_lat", "transport=tcp", "test=read_lat&transport=rc"},
		{"transport=ud", "size=1MiB&test=read_bw", "test=send_lat&transport=ud"},
		{"duration=10s", "timeout=5s", "test=read_lat&transport=rc&duration=10s"},
	} {
		s, err := resolve(t, c.query, c.defaults)
		if diff := cmp.Diff(values(t, c.want), s.Values()); err != nil || diff != "" {
			t.Errorf("%q over %q: %v\n%s", c.query, c.defaults, err, diff)
		}
	}
}

func TestRefusalsNameTheOptionAndTheChoices(t *testing.T) {
	for query, want := range map[string]string{
		"szie=8":                                  `unknown option "szie" (did you mean size?): choose from test, transport, size,`,
		"test=raed_lat":                           `test: "raed_lat" is unknown (did you mean read_lat?): choose send_lat, send_bw,`,
		"transport=XRC":                           "transport: XRC is not supported, because",
		"test=xrc_bw":                             "test: xrc_bw is not supported, because",
		"test=read_lat&transport=ud":              "transport: read_lat does not run over ud: choose rc or rds",
		"test=rc_lat&transport=ud":                "transport: ud contradicts the test rc_lat",
		"tos=3":                                   "tos: it does not apply to read_lat over rc, only to any test over rds",
		"test=write_lat&events=true":              "events: it does not apply",
		"dscp=106":                                "use a dscp of 26",
		"service_level=16":                        "service_level: 16 is out of range: choose 0 to 15",
		"size=0":                                  "choose 1B to 1GiB",
		"size=64KB":                               "write 64KiB or 64000",
		"duration=5":                              "write 5us, 5ms, 5s or 5m",
		"test=write_bw&min_bandwidth=400G":        "write 400Gbit/s for bits or 400GB/s for bytes",
		"mtu=1500":                                "choose 256B, 512B, 1KiB, 2KiB or 4KiB",
		"pkey=0":                                  "not its index",
		"static_rate=99Gbit/s":                    "choose 2.5Gbit/s, 5Gbit/s,",
		"transport=ud&size=8k":                    "must fit one MTU, which is at most 4KiB",
		"duration=2s&timeout=1s":                  "does not fit in the timeout",
		"congest_type=HC3&rdma_cm=true":           "cannot be combined with rdma_cm",
		"congest_type=HC3&transport=ud":           "congest_type: it does not apply",
		"test=write_bw&depth=4&post_list=8":       "post_list: 8 is more than the 4",
		"peer_cpu=1":                              "no thread to pin",
		"device=../x":                             "is not a name",
		"transport=tcp&peer_address=0.0.0.0":      "is not the IP address of a host",
		"test=stress&rdma_size=1m&rdma_vectors=2": "limit of 1MiB",
	} {
		_, err := resolve(t, query, "")
		if _, ok := errors.AsType[*OptionError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", query, err, want)
		}
	}
}

func TestEveryFieldIsOneOption(t *testing.T) {
	examples := []string{"true", "16", "1024", "4096", "1s", "1%", "100Gbit/s", "192.0.2.1", "name", "rc", "ping", "cmp_swap", "HC3", "software", "tcp",
		"read", "rdm", "dmabuf", "1"}
	var all Spec
	for _, o := range Options() {
		for _, text := range examples {
			if s, err := Parse(Values{o.Name: text}); err == nil {
				all = s.Over(all)
				break
			}
		}
		if s, err := Parse(Values{o.Name: o.Default}); !o.varying && (err != nil || len(s.PeerValues()) != 0) {
			t.Errorf("%s at its default of %s is sent, or refused: %v", o.Name, o.Default, err)
		}
	}
	fields := 0
	for _, f := range reflect.VisibleFields(reflect.TypeFor[Spec]()) {
		if fields++; f.Anonymous {
			fields--
		} else if reflect.ValueOf(all).FieldByIndex(f.Index).IsZero() {
			t.Errorf("no option sets %s", f.Name)
		}
	}
	if again, err := Parse(all.Values()); fields != len(Options()) || err != nil || again != all {
		t.Errorf("%d fields and %d options; read back as %v: %v", fields, len(Options()), again.Values(), err)
	}
}

func TestAPeerIsSentOnlyWhatItActsOn(t *testing.T) {
	s, _ := resolve(t, "test=write_bw&qps=1&verify=false&dscp=26&device=mlx5_0&min_bandwidth=90%&timeout=9s&depth=128", "")
	if diff := cmp.Diff(values(t, "test=write_bw&transport=rc&dscp=26&depth=128"), s.PeerValues()); diff != "" {
		t.Error(diff)
	}
}

func TestDefaults(t *testing.T) {
	type work struct {
		Size       Size
		Iterations int
		Duration   time.Duration
		Heavy      bool
	}
	for query, want := range map[string]work{
		"test=read_lat":             {8, 1000, 100 * time.Millisecond, false},
		"iterations=5&size=65537":   {65537, 5, 0, true},
		"duration=1s&size=64k":      {64 * KiB, 0, time.Second, false},
		"test=write_bw":             {64 * KiB, 0, 100 * time.Millisecond, true},
		"test=send_bw&transport=ud": {2048, 0, 100 * time.Millisecond, true},
		"test=atomic_bw":            {8, 0, 100 * time.Millisecond, true},
	} {
		s, _ := resolve(t, query, "")
		got := work{Size: s.MessageSize(2048), Heavy: s.Heavy()}
		if got.Iterations, got.Duration = s.Bounds(); got != want {
			t.Errorf("%s: %+v, want %+v", query, got, want)
		}
	}
}

func TestUnits(t *testing.T) {
	for _, text := range []string{"64k", "64K", "64KiB", "64 kib", "65536", "65536B", "0.0625M"} {
		if size, err := ParseSize(text); size != 65536 {
			t.Errorf("%s is %d: %v", text, size, err)
		}
	}
	for text, want := range map[string]Rate{"400Gbit/s": {50e9, 0}, "400 Gbps": {50e9, 0}, "400Gb/s": {50e9, 0}, "50GB/s": {50e9, 0}, "8mbit": {1e6, 0}, "6MiB/s": {6 << 20, 0}, "90%": {0, 0.9}} {
		if rate, err := ParseRate(text); rate != want {
			t.Errorf("%s is %+v: %v", text, rate, err)
		}
	}
	for text, want := range map[string]Target{"GPU1": {"gpu1", 19879}, "a:1": {"a", 1}, "[::1]:2": {"::1", 2}, "::1": {"::1", 19879}, "[::ffff:192.0.2.1]": {"192.0.2.1", 19879},
		"": {}, "a:0": {}, "a:x": {}, "http://a": {}, "a b": {}, "u@a": {}} {
		if target, err := ParseTarget(text); target != want || (err == nil) != (want != Target{}) {
			t.Errorf("%q is %+v: %v", text, target, err)
		}
	}
}

// Whatever an option accepts must mean the same once it has been written out and sent to a peer.
func FuzzOptions(f *testing.F) {
	for i, text := range []string{"64k", "0.5MiB", "400Gbit/s", "12.5%", "1m30s", "0x8042", "fd00::1", "-1", "1e9", "99999999999999999999", "\x00", "ud_bw"} {
		for option := range Options() {
			f.Add(uint8(option+i), text)
		}
	}
	f.Fuzz(func(t *testing.T, index uint8, text string) {
		s, err := Parse(Values{options[int(index)%len(options)].Name: text})
		if err != nil {
			return
		}
		_, _ = s.Resolve(Spec{})
		if again, err := Parse(s.PeerValues()); err != nil || !cmp.Equal(again.PeerValues(), s.PeerValues()) {
			t.Errorf("%q was written as %v, and read back as %v: %v", text, s.PeerValues(), again.PeerValues(), err)
		}
	})
}

func TestJudge(t *testing.T) {
	rtt := NewRoundTrips([]time.Duration{3 * time.Microsecond, time.Second, time.Microsecond})
	gbits := func(n float64, elapsed time.Duration) *Throughput {
		return &Throughput{BytesPerSecond: n * 1e9 / 8, Elapsed: elapsed}
	}
	link := Route{LinkRate: 50e9}
	for _, c := range []struct {
		query  string
		result Result
		want   string
	}{
		{"max_rtt=3us", Result{RTT: rtt}, "pass"},
		{"max_rtt=2us", Result{RTT: rtt}, "fail"},
		{"test=ping", Result{Loss: &Loss{100, 1}}, "pass"},
		{"test=ping", Result{Loss: &Loss{100, 2}}, "fail"},
		{"transport=ud", Result{Loss: &Loss{100, 50}}, "pass"},
		{"test=write_bw&min_bandwidth=90%", Result{Route: link, Throughput: gbits(361, time.Second)}, "pass"},
		{"test=write_bw&min_bandwidth=90%", Result{Route: link, Throughput: gbits(359, time.Second)}, "fail"},
		{"test=write_bw&min_bandwidth=90%&bidirectional=true", Result{Route: link, Throughput: gbits(700, time.Second)}, "fail"},
		{"test=write_bw&min_bandwidth=90%", Result{Throughput: gbits(1, time.Second)}, "unjudged"},
		{"test=write_bw&min_bandwidth=90Gbit/s", Result{Throughput: gbits(1, time.Millisecond)}, "unjudged"},
	} {
		r := c.result
		r.Spec, _ = resolve(t, c.query, "")
		got := "pass"
		if r.Judge(); r.Unjudged != "" {
			got = "unjudged"
		} else if r.FabricFault() {
			got = "fail"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s: %v", c.query, got, c.want, r.Failure)
		}
	}
}

func TestJSONLeavesOutWhatWasNotMeasured(t *testing.T) {
	r := Result{Spec: Spec{Test: ReadLat, Transport: RC}, Target: Target{"b", DefaultPort}, Size: 8, Failure: Fail(NoAnswer, SidePath, "Look.")}
	check := func(want string) {
		t.Helper()
		if got, err := json.Marshal(r); string(got) != want {
			t.Errorf("got  %s\nwant %s\n%v", got, want, err)
		}
	}
	check(`{"target":"b","success":false,"fabric_fault":true,"test":"read_lat","transport":"rc","size":8,"reason":"no_answer","side":"path","advice":"Look.","duration_seconds":0}`)
	r.Failure, r.RTT = nil, NewRoundTrips([]time.Duration{4 * time.Second, time.Second, 2 * time.Second, 3 * time.Second})
	check(`{"target":"b","success":true,"fabric_fault":false,"test":"read_lat","transport":"rc","size":8,"rtt_seconds":{"min":1,"p50":2,"p90":4,"p99":4,"max":4,"mean":2.5,"count":4},"duration_seconds":0}`)
}

func TestTheAdviceOnASlowRDSPingNeedsNoExporter(t *testing.T) {
	for transport, want := range map[Transport]string{RDSSocket: "other TOS values", UD: "probe over tcp"} {
		r := Result{Spec: Spec{Test: Ping, Transport: transport}, RTT: NewRoundTrips([]time.Duration{time.Second})}
		r.Spec.MaxRTT = Some(time.Millisecond)
		if r.Judge(); r.Failure == nil || !strings.Contains(r.Failure.Advice, want) {
			t.Errorf("over %s: got %v, want %q", transport, r.Failure, want)
		}
	}
}

func TestOneQPIsNotHeldAgainstAWholeBond(t *testing.T) {
	for _, c := range []struct {
		qps    int
		gbits  float64
		judged bool
		passes bool
	}{{1, 195, false, true}, {1, 100, true, false}, {8, 195, true, false}, {8, 390, true, true}} {
		r := Result{Spec: Spec{Test: WriteBW, Transport: RC}, Route: Route{LinkRate: 50e9, BondLinks: 2, QPRate: 25e9},
			Throughput: &Throughput{BytesPerSecond: c.gbits * 1e9 / 8, Elapsed: time.Second}}
		r.Spec.QPs, r.Spec.MinBandwidth = Some(c.qps), Some(Rate{Share: 0.9})
		r.Judge()
		if r.Success() != c.passes || (r.Unjudged == "") != c.judged {
			t.Errorf("%+v: %v, %q", c, r.Failure, r.Unjudged)
		}
	}
}
