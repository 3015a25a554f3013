package spec

import (
	"encoding/json"
	"time"
)

type resultJSON struct {
	Time      time.Time `json:"time,omitzero"`
	Source    string    `json:"source,omitempty"`
	Target    string    `json:"target"`
	Peer      string    `json:"peer,omitempty"`
	Success   bool      `json:"success"`
	Fault     bool      `json:"fabric_fault"`
	Test      Test      `json:"test"`
	Transport Transport `json:"transport"`
	Size      Size      `json:"size,omitempty"`
	*Failure
	Route
	Unreachable bool         `json:"unreachable,omitempty"`
	Unjudged    string       `json:"unjudged,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
	Warnings    []string     `json:"warnings,omitempty"`
	RTT         *rttJSON     `json:"rtt_seconds,omitempty"`
	HostDelay   *rttJSON     `json:"host_delay_seconds,omitempty"`
	Bandwidth   *float64     `json:"bandwidth_bytes_per_second,omitempty"`
	MessageRate *float64     `json:"messages_per_second,omitempty"`
	Messages    *uint64      `json:"messages,omitempty"`
	LossRatio   *float64     `json:"loss_ratio,omitempty"`
	Pings       *pingsJSON   `json:"pings,omitempty"`
	CPU         *CPUUse      `json:"cpu_cores,omitempty"`
	Stress      *StressRates `json:"stress,omitempty"`
	Duration    float64      `json:"duration_seconds"`
}

type rttJSON struct {
	Min   float64 `json:"min"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
	Mean  float64 `json:"mean"`
	Count uint64  `json:"count"`
}

type pingsJSON struct {
	Small        uint64 `json:"small"`
	SmallLost    uint64 `json:"small_lost"`
	MTU          uint64 `json:"mtu"`
	MTULost      uint64 `json:"mtu_lost"`
	Late         uint64 `json:"late"`
	Duplicate    uint64 `json:"duplicate"`
	Damaged      uint64 `json:"damaged"`
	PathsFailing int    `json:"paths_failing"`
	// These are left out with a responder that does not tell what it received.
	LostOut  *uint64 `json:"lost_out,omitempty"`
	LostBack *uint64 `json:"lost_back,omitempty"`
}

func (r *RoundTrips) toJSON() *rttJSON {
	if r == nil {
		return nil
	}
	return &rttJSON{
		Min: r.Min.Seconds(), P50: r.Quantile(0.5).Seconds(), P90: r.Quantile(0.9).Seconds(), P99: r.Quantile(0.99).Seconds(),
		Max: r.Max.Seconds(), Mean: r.Sum.Seconds() / float64(r.Count), Count: r.Count,
	}
}

// MarshalJSON writes one flat object, which leaves out what was not measured.
func (r Result) MarshalJSON() ([]byte, error) {
	out := resultJSON{
		Time: r.Start.UTC(), Source: r.Source, Target: r.Target.String(), Peer: r.Peer, Success: r.Success(), Fault: r.FabricFault(),
		Test: r.Spec.Test, Transport: r.Spec.Transport, Size: r.Size, Failure: r.Failure, Route: r.Route,
		Unreachable: r.Unreachable, Unjudged: r.Unjudged, Notes: r.Notes, Warnings: r.Warnings,
		RTT: r.RTT.toJSON(), CPU: r.CPU, Stress: r.Stress, Duration: r.Elapsed.Seconds(),
	}
	if t := r.Throughput; t != nil {
		out.Bandwidth, out.MessageRate, out.Messages = &t.BytesPerSecond, &t.MessagesPerSecond, &t.Messages
	}
	if r.Loss != nil {
		out.LossRatio = new(r.Loss.Ratio())
	}
	if p := r.Pings; p != nil {
		out.HostDelay = p.HostDelay.toJSON()
		out.Pings = &pingsJSON{p.Small.Sent, p.Small.Lost, p.MTU.Sent, p.MTU.Lost, p.Late, p.Duplicate, p.Damaged, p.PathsFailing, nil, nil}
		if p.Detail != nil && p.Detail.Directed {
			sum := p.Detail.Sum()
			out.Pings.LostOut, out.Pings.LostBack = &sum.LostOut, &sum.LostBack
		}
	}
	return json.Marshal(out)
}
