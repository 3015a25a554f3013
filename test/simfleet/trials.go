package simfleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// Trial is one fault on one port, and the time in which it must be named.
type Trial struct {
	Name   string
	Within time.Duration
	// Fault is inbound. Every other pair of seeds has it outbound.
	Fault Fault
	// Causes has those that are right.
	Causes []fabric.Cause
}

// Trials returns those of docs/verdicts.md.
func Trials() []Trial {
	one := func(c fabric.Cause) []fabric.Cause { return []fabric.Cause{c} }
	return []Trial{
		{"silent", 5 * time.Second, Fault{In: 1}, one(fabric.NoAnswer)},
		{"blocked", 5 * time.Second, Fault{Blocked: true}, one(fabric.Blocked)},
		{"an MTU black hole", 5 * time.Second, Fault{In: 1, OnlyFull: true}, one(fabric.MTU)},
		{"5% loss", 5 * time.Second, Fault{In: 0.05}, one(fabric.Loss)},
		// It may be named before there is enough evidence that it is over 0.5%.
		{"1% loss", 30 * time.Second, Fault{In: 0.01}, []fabric.Cause{fabric.Loss, fabric.LightLoss}},
		{"0.1% loss", 10 * time.Minute, Fault{In: 0.001}, one(fabric.LightLoss)},
	}
}

// TrialFleet describes 64 hosts in four racks. Half of the seeds have rack labels.
func TrialFleet(seed uint64) Options {
	return Options{Seed: seed, Hosts: 64, Background: Background, Labelled: seed/4%2 == 0}
}

// inject turns the fault round for half of the seeds, and returns its direction.
func inject(p *Port, fault Fault, seed uint64) fabric.Direction {
	p.Fault = fault
	if seed/2%2 == 0 && !fault.Blocked {
		return fabric.In
	}
	p.Fault.In, p.Fault.Out = 0, fault.In
	return fabric.Out
}

// Run returns how long the port's own host took to name it, with its cause and direction.
// It fails if that takes three times as long as it may, or if another host blames itself.
func (t Trial) Run(seed uint64) (time.Duration, error) {
	f := New(TrialFleet(seed))
	f.RunAWhile(max(30*time.Second, t.Within)) // so that the windows are full of background loss
	port := f.ports[f.random.IntN(len(f.ports))]
	direction := inject(port, t.Fault, seed)
	took, named := f.RunUntil(3*t.Within, func() bool {
		v := f.Verdict(port)
		return v.AtFault() && slices.Contains(t.Causes, v.Cause) && v.Direction == direction
	})
	if !named {
		return took, fmt.Errorf("seed %d: after %s the verdict is %+v, and the fault is %s", seed, took, f.Verdict(port).Fault, direction)
	}
	f.Run(5 * time.Second)
	if others := f.EverBlamed(port); len(others) > 0 {
		return took, fmt.Errorf("seed %d: others were blamed: %+v", seed, others)
	}
	return took, nil
}

// RunBlackout silences a port for a time, and returns by how much its incident's start or end is off.
func RunBlackout(seed uint64, length time.Duration) (time.Duration, error) {
	f := New(TrialFleet(seed))
	f.RunAWhile(30 * time.Second)
	port := f.ports[f.random.IntN(len(f.ports))]
	direction, start := inject(port, Fault{In: 1}, seed), f.Now()
	f.Run(length)
	port.Fault = Fault{}
	f.Run(30 * time.Second)
	all := f.EverBlamed()
	if len(all) != 1 || all[0].Endpoint != port.Endpoint || all[0].Cause != fabric.NoAnswer || all[0].Direction != direction || all[0].End.IsZero() {
		return 0, fmt.Errorf("seed %d: the incidents are %+v", seed, all)
	}
	return max(all[0].Start.Sub(start).Abs(), all[0].End.Sub(start.Add(length)).Abs()), nil
}

// Score counts ports.
type Score struct{ Faulty, Named, NamedRightly int }

// RunMany gives 5% of all ports one of the trials' faults each, all at once. Every port that blames
// itself at any time within limit is named. Faults that need longer than that are left out.
func RunMany(o Options, limit time.Duration) (s Score) {
	f := New(o)
	f.RunAWhile(time.Minute)
	trials := slices.DeleteFunc(Trials(), func(t Trial) bool { return t.Within > limit })
	for _, i := range f.random.Perm(len(f.ports))[:len(f.ports)/20] {
		inject(f.ports[i], trials[s.Faulty%len(trials)].Fault, f.random.Uint64())
		s.Faulty++
	}
	f.Run(limit)
	for _, p := range f.ports {
		if _, counts := f.Monitor(p.host).Verdicts(f.Now()); counts[p.PortID()].Incidents == 0 {
			continue
		}
		s.Named++
		if p.Fault != (Fault{}) {
			s.NamedRightly++
		}
	}
	return s
}

// RunBusy gives a port of a fleet that is always busy 1% loss, and returns how long it took to be named.
// With physical, the loss is inbound and the port counts errors.
func RunBusy(seed uint64, physical bool) (time.Duration, error) {
	o := TrialFleet(seed)
	o.Hosts, o.Jobs = 32, AlwaysBusy
	f := New(o)
	f.RunAWhile(2 * time.Minute)
	port := f.ports[f.random.IntN(len(f.ports))]
	if port.Fault = (Fault{Out: 0.01}); physical {
		port.Fault = Fault{In: 0.01, Physical: true}
	}
	took, named := f.RunUntil(20*time.Minute, func() bool { return f.Verdict(port).AtFault() })
	if others := f.EverBlamed(port); !named || len(others) > 0 {
		return took, fmt.Errorf("seed %d: named is %t, and others were blamed for %+v", seed, named, others)
	}
	return took, nil
}

// RunUplink has a labelled rack's uplink lose for five minutes, and returns the incidents for which ports blamed themselves.
func RunUplink(seed uint64, loss float64) []fabric.Incident {
	o := TrialFleet(seed)
	o.Labelled = true
	f := New(o)
	f.RunAWhile(30 * time.Second)
	f.Rack(1, 0).UplinkLoss = loss
	f.Run(5 * time.Minute)
	f.Rack(1, 0).UplinkLoss = 0
	f.Run(time.Minute)
	return f.EverBlamed()
}
