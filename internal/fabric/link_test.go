package fabric

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestTheMapAgainstWhatIsSeen(t *testing.T) {
	lldp := func(name, port string) Neighbour {
		return Neighbour{Source: FromLLDP, Switch: name, SwitchPort: port, SwitchID: "02:00:00:00:00:01", PortID: "02:00:00:00:00:11"}
	}
	unmanaged := Neighbour{Source: FromInfiniBand, SwitchID: "0x0002c90300a1b2c0", SwitchPort: "17"}
	for _, c := range []struct {
		name, port string
		seen       Neighbour
		miswired   bool
	}{
		{"leaf-1", "Ethernet1/17", lldp("leaf-1", "Ethernet1/17"), false},
		{"LEAF-1", "Eth1/17", lldp("leaf-1.example", "Ethernet1/17"), false},
		{"leaf-1", "17", lldp("leaf-1", "Ethernet1/17"), false},
		{"leaf-1", "swp17", lldp("", ""), false},
		{"0200.0000.0001", "swp17", lldp("leaf-1", "swp17"), false},
		{"leaf-1", "17", unmanaged, false},
		{"leaf-1", "1/9/1", unmanaged, false},
		{"leaf-1", "Ethernet1/17", lldp("leaf-1", "Ethernet1/18"), true},
		{"leaf-1", "Ethernet1/17", lldp("leaf-1", "Ethernet2/17"), true},
		{"leaf-1", "Ethernet1/1", lldp("leaf-1", "Ethernet1/17"), true},
		{"leaf-1", "Ethernet1/17", lldp("leaf-10", "Ethernet1/17"), true},
		{"leaf-1", "18", unmanaged, true},
		{"0x0002c90300ffffff", "17", unmanaged, true},
	} {
		ends, miswired := Wiring{Declared: []DeclaredCable{{Switch: c.name, SwitchPort: c.port}}, Neighbours: []Neighbour{c.seen}}.FarEnds()
		if asMapped := ends[0] == (FarEnd{c.name, c.port, c.seen.Source}); miswired != c.miswired || len(ends) != 1 || asMapped == c.miswired {
			t.Errorf("%s %s, against %+v: %v, and miswired is %v", c.name, c.port, c.seen, ends, miswired)
		}
	}
	bond := Wiring{Declared: []DeclaredCable{{"a", "1", "A"}, {"b", "1", "B"}}, Neighbours: []Neighbour{lldp("b", "1"), lldp("a", "1")}}
	if _, miswired := bond.FarEnds(); miswired || bond.place() != (Place{Switch: "a,b", SwitchPort: "1,1", Cable: "A,B"}) {
		t.Errorf("a bond is at %+v, and miswired is %v", bond.place(), miswired)
	}
}

func (b *bed) wire(w Wiring) { b.SetWiring(map[spec.PortID]Wiring{own: w}, CableSources{}) }

// measure plays some tens of seconds, with a reading after each.
func (b *bed) measure(readings int, share float64, read func(r *LinkReading)) {
	for range readings {
		b.run(10, share, nil)
		r := LinkReading{Up: true, Rate: 50e9}
		read(&r)
		b.ReadPhysical(own, r, b.now)
	}
}

func TestAnIncidentKeepsTheErrorsThatRoseDuringIt(t *testing.T) {
	b, blocks := newBed(4), 5000.0
	b.wire(Wiring{Neighbours: []Neighbour{{Switch: "leaf", SwitchPort: "17"}}, Modules: []Module{{Serial: "S1"}}})
	rising := func(by float64) func(*LinkReading) {
		return func(r *LinkReading) { blocks += by; r.Totals = Errors{UncorrectableBlocks: blocks, CRCErrors: 7} }
	}
	b.measure(2, 0, rising(9)) // before it
	b.measure(2, 0, rising(0))
	for range 30 {
		b.second(0.05, func(_ int, _ *spec.Result, h *Hearsay) []Hearsay {
			h.Account = Account{Standing: Sound, Compared: true}.Pack()
			return nil
		})
		blocks += 40
		b.ReadPhysical(own, LinkReading{Up: true, Physical: Physical{Totals: Errors{UncorrectableBlocks: blocks, CRCErrors: 7}}}, b.now)
	}
	b.run(1, 0, nil)
	place := Place{Switch: "leaf", SwitchPort: "17", Cable: "S1"}
	if alarms := b.Alarms(b.now).Faults; len(alarms) != 1 || alarms[0].Place != place || alarms[0].Errors[UncorrectableBlocks] < 1000 {
		t.Fatalf("the alarms are %+v", alarms)
	}
	b.measure(12, 0, rising(0))
	b.measure(2, 0, rising(9)) // after it
	all := b.Report(b.now).Incidents
	if len(all) != 1 || all[0].End.IsZero() || all[0].Place != place || len(all[0].Errors) != 1 || all[0].Errors[UncorrectableBlocks] > 1200 || all[0].Errors[UncorrectableBlocks] < 1000 {
		t.Errorf("the incidents are %#v", all)
	}
}

func TestAPortThatIsDownKeepsItsNeighbour(t *testing.T) {
	b, down := newBed(3), activePort(0, 400)
	down.State = spec.StateDown
	mapped := []DeclaredCable{{Switch: "leaf", SwitchPort: "16"}}
	b.wire(Wiring{Declared: mapped, Neighbours: []Neighbour{{Switch: "leaf", SwitchPort: "17", Seen: b.now}}})
	if b.run(3, 0, nil); len(b.Alarms(b.now).Miswired) != 1 {
		t.Errorf("it is not miswired: %+v", b.verdict())
	}
	b.SetPorts([]spec.Port{down}, nil)
	b.wire(Wiring{Declared: mapped})
	b.ReadPhysical(own, LinkReading{DownReason: "no_cable"}, b.now)
	if b.run(10, 0, nil); b.verdict().SwitchPort != "17" || b.verdict().DownReason != "no_cable" || b.Alarms(b.now).Miswired != nil {
		t.Errorf("while it is down: %+v", b.verdict())
	}
	b.SetPorts([]spec.Port{activePort(0, 400)}, nil)
	b.run(10, 0, nil)
	if b.wire(Wiring{}); b.verdict().Switch != "" {
		t.Errorf("once it is up, and the inventory stale: %+v", b.verdict())
	}
}

func TestSignsOfADegradingLink(t *testing.T) {
	bits := func(rate float64) func(int, *LinkReading) {
		return func(n int, r *LinkReading) { r.CorrectedBits = new(rate * 400e9 * 10 * float64(n)) }
	}
	pcie := func(speed, bytesPerSecond float64) func(int, *LinkReading) {
		return func(n int, r *LinkReading) {
			r.PCIe, r.Sent = PCIe{Speed: speed, BestSpeed: 32e9, Lanes: 16}, spec.Some(bytesPerSecond*10*float64(n))
		}
	}
	totals := func(count func(n int) Errors) func(int, *LinkReading) {
		return func(n int, r *LinkReading) { r.Totals = count(n) }
	}
	for name, c := range map[string]struct {
		read func(n int, r *LinkReading)
		want []Sign
	}{
		"a sound link corrects bits": {bits(5e-9), nil},
		"too many of them":           {bits(2e-7), []Sign{BitErrorRateHigh}},
		"errors keep coming":         {totals(func(n int) Errors { return Errors{CRCErrors: float64(n / 6)} }), []Sign{ErrorsRecur}},
		"one burst":                  {totals(func(n int) Errors { return Errors{CRCErrors: 1e6 * float64(min(n, 4))} }), nil},
		"old errors":                 {totals(func(int) Errors { return Errors{CRCErrors: 1e6} }), nil},
		"a counter is reset":         {totals(func(n int) Errors { return Errors{CRCErrors: float64(100 - n)} }), nil},
		"errors as the link trains":  {totals(func(n int) Errors { return Errors{SymbolErrors: float64(n / 6), LinkDowns: float64(n / 6)} }), nil},
		"discards are congestion":    {totals(func(n int) Errors { return Errors{TransmitDiscards: float64(n)} }), nil},
		"a hot module":               {func(_ int, r *LinkReading) { r.Temperature, r.TemperatureLimit = new(80.0), 75 }, []Sign{ModuleHot}},
		"slow PCIe at rest":          {pcie(2.5e9, 1e6), nil},
		"slow PCIe under load":       {pcie(2.5e9, 3e9), []Sign{PCIeSlow}},
		"full PCIe under load":       {pcie(32e9, 45e9), nil},
	} {
		b, n := newBed(3), 0
		b.measure(30, 0, func(r *LinkReading) { n++; c.read(n, r) })
		var got []Sign
		alarms := b.Alarms(b.now)
		for _, a := range slices.Concat(alarms.Degrading, alarms.SlowPCIe) {
			got = append(got, a.Warnings[0].Sign)
		}
		if !slices.Equal(got, c.want) || !*b.verdict().Healthy {
			t.Errorf("%s: %v, and the verdict is %+v", name, got, b.verdict())
		}
		if b.run(20*60, 0, nil); b.verdict().Warnings != nil {
			t.Errorf("%s: without readings, %v stays", name, b.verdict().Warnings)
		}
	}
}

func TestTheBitErrorRateAndItsLimit(t *testing.T) {
	b, bits := newBed(3), 0.0
	b.SetHost(Host{Name: "a", MaxBitErrorRate: 1e-5})
	b.measure(30, 0, func(r *LinkReading) { bits += 4e6; r.CorrectedBits = new(bits) })
	if v := b.verdict(); fmt.Sprintf("%.2g", *v.Link.BitErrorRate) != "1e-06" || v.Warnings != nil {
		t.Errorf("the rate is %g, with %v", *v.Link.BitErrorRate, v.Warnings)
	}
}

func TestAModuleIsHeldAgainstItsOwnThresholds(t *testing.T) {
	m := Module{ReceiveThresholds: Thresholds{LowWarning: 1e-4, HighWarning: 2e-3}, Temperature: new(90.0)}
	for i, watts := range []float64{1e-3, 7e-5, 3e-3, 0} {
		m.Lanes = append(m.Lanes, Lane{Number: i + 1, Receive: new(watts), Transmit: new(1e-9)})
	}
	signs := func(lanesMissing bool) map[int]Sign {
		found := map[int]Sign{}
		for _, w := range m.warnings(lanesMissing) {
			found[w.Lane] = w.Sign
		}
		return found
	}
	if got := signs(false); !maps.Equal(got, map[int]Sign{2: ReceivePowerLow, 3: ReceivePowerHigh}) {
		t.Errorf("a link at its full rate has %v", got)
	}
	if got := signs(true); got[4] != ReceivePowerLow {
		t.Errorf("a link that lacks lanes has %v", got)
	}
}

func TestASwitchPortsErrorsCountOnlyWhileItIsTheSame(t *testing.T) {
	for moved, want := range map[bool]int{false: 1, true: 0} {
		b := newBed(3)
		for n := range 5 {
			b.measure(6, 0, func(*LinkReading) {})
			seen := Neighbour{SwitchID: "0x1", SwitchPort: "17", Errors: Errors{SwitchSymbolErrors: float64(100 * n)}, Seen: b.now.Add(-time.Second)}
			if moved {
				seen.SwitchPort = fmt.Sprint(n)
			}
			b.wire(Wiring{Neighbours: []Neighbour{seen}})
		}
		if got := b.verdict().Warnings; len(got) != want {
			t.Errorf("moved is %v, and the warnings are %+v", moved, got)
		}
	}
}
