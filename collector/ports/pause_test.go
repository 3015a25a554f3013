package ports

import (
	"errors"
	"fmt"
	"regexp"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/rdmares"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs/sysfstest"
)

func TestPauseThroughAVLANAndABond(t *testing.T) {
	logger, lines := recorded()
	c := NewPause(logger, Options{Sysfs: vendors(t).Root, NetdevStats: regexp.MustCompile("^rx_crc")})
	c.statistics = func(netdev string) (map[string]uint64, error) {
		stats, ok := map[string]map[string]uint64{
			"eth0": {
				"rx_pause_ctrl_phy": 1, "tx_pause_ctrl_phy": 2, "rx_global_pause_duration": 3e6, "rx_discards_phy": 4,
				"rx_prio3_pause": 5, "tx_prio3_pause": 6, "rx_prio3_pause_duration": 1.5e6, "rx_prio3_discards": 7,
				"tx_pause_storm_warning_events": 8, "tx_pause_storm_error_events": 9, "rx_crc_errors_phy": 10, "rx_packets": 11,
			},
			"eth1": {"rx_prio3_pause": 50},
		}[netdev]
		if !ok {
			return nil, unix.ENODEV
		}
		return stats, nil
	}
	for range 2 {
		s := scrape(t, c)
		s.matches("testdata/pause.prom")
		if !errors.Is(s.err, unix.ENODEV) || lines() != 1 {
			t.Errorf("error %v, %d log lines", s.err, lines())
		}
	}
}

func TestManyStatisticsAndVirtualFunctions(t *testing.T) {
	tree := sysfstest.New(t, "")
	for i := range 8 + 64 {
		device := fmt.Sprint("pf", i)
		if i >= 8 {
			device = fmt.Sprint("vf", i)
			tree.Add("class/infiniband/" + device + "/device/physfn -> ../pf")
		}
		tree.Add(fmt.Sprintf("[%s]\nlink_layer = Ethernet\ngid_attrs/ndevs/0 = eth%d", portFile(device, ""), i))
	}
	stats := map[string]uint64{"rx_prio3_pause": 1, "tx_prio3_pause": 2}
	for i := range 698 {
		stats[fmt.Sprintf("rx%d_packets", i)] = 3
	}
	for name, c := range map[string]struct {
		opts    Options
		devices int
	}{
		"by default":   {Options{}, 8},
		"on request":   {Options{VirtualFunctions: true}, 72},
		"nothing else": {Options{Devices: Filter{Include: regexp.MustCompile("^vf")}}, 64},
	} {
		c.opts.Sysfs = tree.Root
		var asked atomic.Int32
		pause := NewPause(quiet, c.opts)
		pause.statistics = func(string) (map[string]uint64, error) { asked.Add(1); return stats, nil }
		if got := len(scrape(t, pause).succeeded().values); got != 3*c.devices || int(asked.Load()) != c.devices {
			t.Errorf("%s: %d series from %d NICs", name, got, asked.Load())
		}
		if got := len(scrape(t, New(quiet, c.opts)).succeeded().values); got != 3*c.devices {
			t.Errorf("%s: %d series of ports", name, got)
		}
	}
}

func TestResources(t *testing.T) {
	tree := sysfstest.New(t, healthy("a")+healthy("b"))
	c := NewResources(quiet, Options{Sysfs: tree.Root, Devices: Filter{Exclude: regexp.MustCompile("b")}})
	c.usage = func() (map[string]rdmares.Usage, error) {
		return map[string]rdmares.Usage{"a": {"qp": 3, "mr": 0, "\xff": 1}, "b": {"qp": 4}}, unix.EBADMSG
	}
	s := scrape(t, c)
	s.matches("testdata/resources.prom")
	if len(s.values) != 2 || !errors.Is(s.err, unix.EBADMSG) {
		t.Errorf("%v\n%s", s.err, s.text)
	}
}
