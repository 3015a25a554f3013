package session

import (
	"fmt"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestWhoseFaultItIs(t *testing.T) {
	fail := func(reason spec.Reason, side spec.Side) *spec.Failure { return spec.Fail(reason, side, "") }
	silent, dead := report{Failure: fail(spec.NoAnswer, spec.SidePath)}, fail(spec.AgentUnreachable, spec.SidePeer)
	timed := Outcome{RTT: spec.NewRoundTrips([]time.Duration{1})}
	lossy := Outcome{RTT: timed.RTT, Loss: &spec.Loss{Sent: 9, Lost: 8}}
	for name, c := range map[string]struct {
		outcome     Outcome
		own, theirs report
		closeErr    error
		want        string
	}{
		"it ran":                        {timed, report{}, report{}, nil, "pass"},
		"silence between live ends":     {Outcome{}, silent, report{}, nil, "no_answer path"},
		"silence from a dead peer":      {Outcome{}, silent, report{}, dead, "agent_unreachable peer"},
		"silence from a frozen peer":    {Outcome{}, silent, report{Stalled: true}, nil, "agent_unreachable peer"},
		"silence while we were frozen":  {Outcome{}, report{Failure: silent.Failure, Stalled: true}, report{}, nil, "busy local"},
		"silence from a port":           {Outcome{}, silent, report{Port: fail(spec.PortDown, spec.SidePeer)}, nil, "port_down peer"},
		"our port took control with it": {Outcome{}, report{Failure: silent.Failure, Port: fail(spec.PortDown, spec.SideLocal)}, report{}, dead, "port_down local"},
		"the peer's device went last":   {timed, report{}, report{Failure: fail(spec.CompletionError, spec.SidePath), Port: fail(spec.NoDevice, spec.SidePeer)}, nil, "no_device peer"},
		"the peer broke off":            {Outcome{}, silent, report{Failure: fail(spec.Resources, spec.SidePeer)}, nil, "resources peer"},
		"the peer saw damage":           {timed, report{}, report{Failure: fail(spec.Corrupt, spec.SidePath), Stalled: true}, nil, "corrupt path"},
		"the peer went after the test":  {timed, report{}, report{}, dead, "pass"},
		"loss to a peer that went":      {lossy, report{}, report{}, dead, "agent_unreachable peer"},
		"beside a heavy test":           {timed, report{}, report{Disturbed: true}, nil, "busy peer"},
		"nothing arrived":               {Outcome{Tally: Tally{Sent: 5}}, report{}, report{}, nil, "no_answer path"},
	} {
		r, got := spec.Result{Spec: spec.Spec{Test: spec.SendLat, Transport: spec.UD}}, "pass"
		if failure := failures.From(conclude(&r, c.outcome, c.own, c.theirs, c.closeErr)); failure != nil {
			got = fmt.Sprint(failure.Reason, " ", failure.Side)
		}
		if got != c.want || (r.RTT != nil) != (got == "pass") {
			t.Errorf("%s: %s with round trips %v, want %s", name, got, r.RTT, c.want)
		}
	}
}

func TestBandwidthIsWhatArrivedInBothDirections(t *testing.T) {
	r := spec.Result{Spec: spec.Spec{Test: spec.SendBW, Transport: spec.UD}}
	own, theirs := Tally{Sent: 100, Arrived: Flow{50, 500, time.Second, 0}}, Tally{Sent: 50, Arrived: Flow{80, 800, 2 * time.Second, 0}}
	if err := conclude(&r, Outcome{Tally: own}, report{}, report{Tally: theirs}, nil); err != nil {
		t.Fatal(err)
	}
	if r.Throughput.BytesPerSecond != 900 || *r.Loss != (spec.Loss{Sent: 150, Lost: 20}) {
		t.Errorf("%+v, %+v", r.Throughput, r.Loss)
	}
}
