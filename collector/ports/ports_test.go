package ports

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

func TestEveryVendor(t *testing.T) {
	rail := func(device string, port int) string {
		return map[string]string{"mlx5": "r" + strconv.Itoa(port)}[device]
	}
	scrape(t, New(quiet, Options{Sysfs: vendors(t).Root, Rail: rail})).succeeded().matches("testdata/vendors.prom")
}

func TestUnreadableFilesHideNothingElse(t *testing.T) {
	for name, spoil := range map[string]func(path string) error{
		"empty":    func(path string) error { return os.WriteFile(path, nil, 0o644) },
		"nonsense": func(path string) error { return os.WriteFile(path, []byte("-1\n"), 0o644) },
		"endless":  func(path string) error { return os.Symlink("/dev/zero", path) },
		"EISDIR":   func(path string) error { return os.Mkdir(path, 0o755) },
		// This file can only be written: opening it to read gives EACCES, or for root, reading gives EINVAL.
		"EINVAL or EACCES": func(path string) error { return os.Symlink("/proc/self/clear_refs", path) },
	} {
		t.Run(name, func(t *testing.T) {
			tree := sysfstest.New(t, healthy("a")+healthy("b")+healthy("c"))
			whole := scrape(t, New(quiet, Options{Sysfs: tree.Root})).succeeded()
			for _, file := range []string{"rate", "counters/port_rcv_data"} {
				if err := spoil(tree.Vacate(portFile("a", file))); err != nil {
					t.Fatal(err)
				}
			}
			gone := []string{series("rate_bytes_per_second", "a"), series("stat_total", "a", "port_rcv_data"), series("receive_bytes_total", "a")}
			for _, name := range gone {
				delete(whole.values, name)
			}
			logger, lines := recorded()
			c := New(logger, Options{Sysfs: tree.Root})
			for range 3 {
				s := scrape(t, c)
				s.lacks(gone...)
				whole.values[`fabric_device_read_errors_total{device="a"}`] += 2
				for name, value := range whole.values {
					s.has(name, value)
				}
				if s.err == nil || !strings.Contains(s.err.Error(), "port_rcv_data") || lines() != 1 {
					t.Errorf("error %v, %d log lines", s.err, lines())
				}
			}
		})
	}
}

func TestNoManagementAgentIsNoError(t *testing.T) {
	tree := sysfstest.New(t, strings.NewReplacer("= 10\n", "= N/A (no PMA)\n", "= 20\n", "= N/A (no PMA)\n", "= 3\n", "= N/A (no PMA)\n").Replace(healthy("a")))
	s := scrape(t, New(quiet, Options{Sysfs: tree.Root})).succeeded()
	s.has(series("up", "a"), 1)
	s.has(series("rate_bytes_per_second", "a"), 12.5e9)
	s.has(`fabric_device_read_errors_total{device="a"}`, 0)
	s.lacks("_stat_", "_bytes_total", "physical_errors")
}

func TestDevicesGoByFilesAndNotByName(t *testing.T) {
	tree := sysfstest.New(t, portFile("irdma0", "hw_counters/cnpSent")+" = 7")
	c := New(quiet, Options{Sysfs: tree.Root})
	scrape(t, c).succeeded().has(series("cnps_sent_total", "irdma0"), 7)
	if err := os.Rename(filepath.Join(tree.Root, "class/infiniband/irdma0"), tree.Vacate("class/infiniband/rocep24s0f0")); err != nil {
		t.Fatal(err)
	}
	s := scrape(t, c).succeeded()
	s.has(series("cnps_sent_total", "rocep24s0f0"), 7)
	s.lacks("irdma0")
}

func TestBytesFallBackToTheDriversCounter(t *testing.T) {
	tree := sysfstest.New(t, healthy("a")+"counters/port_rcv_data =\nhw_counters/rx_bytes = 1000\nhw_counters/tx_bytes = 5")
	s := scrape(t, New(quiet, Options{Sysfs: tree.Root}))
	s.has(series("receive_bytes_total", "a"), 1000)
	s.has(series("transmit_bytes_total", "a"), 80)
}

func TestASumIsWholeOrAbsent(t *testing.T) {
	tree := sysfstest.New(t, healthy("a")+"hw_counters/local_ack_timeout_err = 5\nhw_counters/packet_seq_err = 2")
	c := New(quiet, Options{Sysfs: tree.Root})
	scrape(t, c).has(series("retransmissions_total", "a"), 7)
	tree.Write(portFile("a", "hw_counters/packet_seq_err"), "")
	scrape(t, c).lacks("retransmissions")
}

func TestWhatIsLeftOutIsNeverOpened(t *testing.T) {
	for name, c := range map[string]struct {
		opts    Options
		watched string
		absent  []string
	}{
		"excluded device":  {Options{Devices: Filter{Exclude: regexp.MustCompile("^a$")}}, "class/infiniband/a", []string{`"a"`}},
		"included device":  {Options{Devices: Filter{Include: regexp.MustCompile("^b$")}}, "class/infiniband/a", []string{`"a"`}},
		"excluded counter": {Options{Counters: Filter{Exclude: regexp.MustCompile("^symbol")}}, portFile("a", "counters/symbol_error"), []string{"symbol", "physical_errors"}},
		"included counter": {Options{Counters: Filter{Include: regexp.MustCompile("_data$")}}, portFile("a", "counters/symbol_error"), []string{"symbol", "physical_errors"}},
	} {
		t.Run(name, func(t *testing.T) {
			c.opts.Sysfs = sysfstest.New(t, healthy("a")+healthy("b")).Root
			watcher, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
			if err != nil {
				t.Fatal(err)
			}
			defer unix.Close(watcher)
			if err := filepath.WalkDir(filepath.Join(c.opts.Sysfs, c.watched), func(path string, _ os.DirEntry, _ error) error {
				_, err := unix.InotifyAddWatch(watcher, path, unix.IN_OPEN)
				return err
			}); err != nil {
				t.Fatal(err)
			}
			events := make([]byte, 1<<16)
			_, _ = unix.Read(watcher, events) // the walk's own

			collector := New(quiet, c.opts)
			s := scrape(t, collector).succeeded()
			s.has(series("receive_bytes_total", "b"), 40)
			s.lacks(c.absent...)
			collector.Traffic(t.Context(), "a", 1)
			scrape(t, NewPause(quiet, c.opts)).succeeded()
			if n, _ := unix.Read(watcher, events); n > 0 {
				t.Errorf("opened: %q", events[:n])
			}
		})
	}
}

func TestADeviceAppears(t *testing.T) {
	tree := sysfstest.New(t, "")
	logger, lines := recorded()
	opts := Options{Sysfs: tree.Root}
	c := New(logger, opts)
	for _, each := range []updater{c, NewPause(logger, opts), NewResources(logger, opts)} {
		if s := scrape(t, each).succeeded(); s.text != "" || lines() > 0 {
			t.Errorf("without RDMA: %q, %d log lines", s.text, lines())
		}
	}
	tree.Add(healthy("a"))
	scrape(t, c).succeeded().has(series("up", "a"), 1)
}

func TestSaturation(t *testing.T) {
	tree := sysfstest.New(t, healthy("a")+`
		counters/link_downed = 255
		counters/port_rcv_packets = 255
		counters/symbol_error = 255
		counters/port_xmit_packets = 4294967295
		hw_counters/link_downed = 255`)
	s := scrape(t, New(quiet, Options{Sysfs: tree.Root})).succeeded()
	s.has(series("stat_saturated", "a", "link_downed"), 1)
	s.has(series("stat_saturated", "a", "port_xmit_packets"), 1)
	s.has(series("stat_saturated", "a", "symbol_error"), 0)
	s.has(series("stat_total", "a", "hw_counters/link_downed"), 255)
	s.lacks(series("stat_saturated", "a", "port_rcv_packets"), series("stat_saturated", "a", "hw_counters/link_downed"))
}

func TestNoCounterFolderIsNoData(t *testing.T) {
	s := scrape(t, New(quiet, Options{Sysfs: sysfstest.New(t, portFile("a", "state")+" = 4: ACTIVE").Root})).succeeded()
	s.has(series("up", "a"), 1)
	s.lacks(`_total{device="a",port`, "saturated")
}

func TestTraffic(t *testing.T) {
	tree := vendors(t)
	tree.Add(healthy("pegged") + "counters/port_rcv_data = 4294967295")
	c := New(quiet, Options{Sysfs: tree.Root, Counters: Filter{Exclude: regexp.MustCompile(".")}})
	for device, want := range map[string]Traffic{
		"mlx5": {4000, 8000, true}, "mlx4": {2e10, 400, true}, "irdma": {101, 202, true}, "efa": {2, 3, true},
		"ionic": {1001, 2002, true}, "erdma": {1, 2, true},
		"rxe": {}, "pegged": {}, "missing": {},
	} {
		if got := c.Traffic(t.Context(), device, 1); got != want {
			t.Errorf("%s: got %+v, want %+v", device, got, want)
		}
	}
}

// FuzzNamesAndContent puts one name and one content in every place that a scrape reads.
func FuzzNamesAndContent(f *testing.F) {
	names := []string{"x", "\xff", "\uFFFD", `"\xff"`, "a b\n\"\\{}", "link_downed", "lifespan", "01", "1", "é", strings.Repeat("n", 200)}
	contents := []string{"7", "", "\xff\xfe", "NaN", "+Inf Gb/sec", "18446744073709551615", "18446744073709551616", "../..", "Ethernet", "4:", "\x00", "1\n2", strings.Repeat("9", 5000)}
	random := rand.NewChaCha8([32]byte{5})
	for i, content := range contents {
		noise := make([]byte, 12)
		_, _ = random.Read(noise)
		f.Add(names[i%len(names)], "7")
		f.Add(names[i%len(names)], content)
		f.Add(string(noise[:6]), string(noise[6:]))
	}
	f.Fuzz(func(t *testing.T, name, content string) {
		name = strings.NewReplacer("/", "_", "\x00", "_").Replace(name[:min(len(name), 200)])
		if name == "" || name == "." || name == ".." || name == "good" {
			name = "x"
		}
		tree := sysfstest.New(t, healthy("good"))
		for _, file := range []string{
			"fw_ver", "board_id", "hca_type", "parent", "node_desc", "hw_counters/" + name, "device/numa_node",
			"device/current_link_speed", "device/max_link_width", "device/net/" + name + "/dev_port", "ports/" + name + "/state",
			"ports/1/state", "ports/1/phys_state", "ports/1/rate", "ports/1/link_layer", "ports/1/gid_attrs/ndevs/0",
			"ports/1/counters/port_rcv_data", "ports/1/counters/\xfe", "ports/1/counters/" + name, "ports/1/counters_ext/" + name, "ports/1/hw_counters/" + name,
		} {
			tree.Write("class/infiniband/"+name+"/"+file, content)
		}
		opts := Options{Sysfs: tree.Root, Rail: func(string, int) string { return content }}
		s := scrape(t, New(quiet, opts))
		s.has(series("receive_bytes_total", "good"), 40)
		for series, value := range s.values {
			if !(value >= 0) || math.IsInf(value, 0) {
				t.Errorf("%s is %g", series, value)
			}
		}
		pause := NewPause(quiet, opts)
		pause.statistics = func(string) (map[string]uint64, error) { return map[string]uint64{"rx_pause": 1, name: 2}, nil }
		pause.opts.NetdevStats = regexp.MustCompile("")
		scrape(t, pause)
	})
}
