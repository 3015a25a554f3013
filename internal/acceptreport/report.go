// Package acceptreport writes the outcome of accept as one HTML file, which needs no other and has no script.
package acceptreport

import (
	_ "embed"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/web/page"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	//go:embed report.html
	markup string
	//go:embed report.css
	style    string
	document = page.New[content](markup, style, "")
)

// content is what the template shows.
type content struct {
	*hostset.Outcome
	Answer, Tone, Badge, HostRange, Drains string
	Facts                                  []fact
	Rails                                  []heatMap
	Ports                                  []port
}

type fact struct{ Name, Value string }

// port is one row of the inventory.
type port struct {
	Host, Port, Tone, Result                             string
	Model, Firmware, PCI, Rate, MTU, Cable, Modules      string
	Bandwidth, Latency, Loss, Errors, Address, Rail, FEC string
}

var tones = map[hostset.Verdict][2]string{hostset.Pass: {"passing", "✓"}, hostset.Fail: {"failing", "!"}, hostset.Unknown: {"untested", "?"}}

// Write writes the whole file.
func Write(w io.Writer, a *hostset.Acceptance) error {
	memory := "in host memory"
	if a.GPU {
		memory = "between the GPUs nearest to the adapters"
	}
	c := content{Outcome: a.Outcome, Answer: hostset.Accepted.Answer(a.Verdict), Tone: tones[a.Verdict][0], Badge: tones[a.Verdict][1]}
	var names, patterns []string
	for _, h := range a.Tested {
		names = append(names, h.Name)
	}
	for _, p := range a.Patterns {
		patterns = append(patterns, string(p))
	}
	const stamp = time.DateTime + " UTC"
	c.HostRange, c.Drains = hostlist.Compress(names), hostlist.Compress(a.Drain)
	c.Facts = []fact{
		{"Started", a.From.UTC().Format(stamp)}, {"Ended", a.To.UTC().Format(stamp)},
		{"Patterns", strings.Join(patterns, ", ")}, {"Tests", phrase.Number(len(a.Samples))},
		{"Each bandwidth test", "RDMA writes " + memory + " for " + a.Duration.String()},
		{"A pair must carry", threshold(a.MinBandwidth)},
		{"Tested with", strings.TrimSpace("fabric_exporter " + version.Version)},
	}
	if len(a.Loads) > 0 {
		c.Facts = append(c.Facts, fact{"Under load a port must carry", threshold(a.MinLoaded)})
	}
	c.Rails, c.Ports = heatMaps(a), inventory(a)
	return document.Render(w, c)
}

func threshold(r spec.Rate) string {
	if r.Share > 0 {
		return r.String() + " of the link's rate"
	}
	return r.String()
}

func inventory(a *hostset.Acceptance) (rows []port) {
	measured, results := figuresOf(a.Samples), resultsOf(a.Outcome)
	for _, h := range a.Tested {
		report := h.After
		if report == nil {
			report = h.Before
		}
		if report == nil {
			rows = append(rows, port{Host: h.Name, Tone: "untested", Result: "not judged"})
			continue
		}
		for _, v := range report.Ports {
			at := fabric.EndpointAt(h.OwnName, v.ID())
			row := describe(v)
			row.Host, row.Rail, row.Errors = h.Name, a.Rails[at], risen(h, v.ID())
			row.Tone, row.Result = results.of(fabric.EndpointAt(h.Name, v.ID()))
			row.Bandwidth, row.Latency, row.Loss = measured[at].words()
			rows = append(rows, row)
		}
	}
	return rows
}

func describe(v fabric.PortVerdict) port {
	row := port{Port: v.ID().String(), Model: v.Model, PCI: v.PCIAddress, Cable: phrase.Cable(v.Place)}
	if v.Rate > 0 {
		row.Rate = phrase.Bandwidth(v.Rate)
	}
	if v.MTU > 0 {
		row.MTU = fmt.Sprint(int64(v.MTU))
	}
	if v.Link == nil {
		return row
	}
	var modules []string
	for _, m := range v.Link.Modules {
		modules = append(modules, strings.Join(strings.Fields(m.Vendor+" "+m.Part+" "+m.Serial), " "))
	}
	row.Firmware, row.Address, row.FEC, row.Modules = v.Link.Settings.Firmware, v.Link.GUID, v.Link.FEC, strings.Join(modules, ", ")
	return row
}

func risen(h hostset.TestedHost, id spec.PortID) string {
	errors, read := h.Risen(id)
	switch {
	case !read:
		return "not counted"
	case len(errors) == 0:
		return "none"
	}
	return phrase.Evidence(fabric.Clues{Errors: errors})
}

// results has the tone and the word of each port or host that did not plainly pass.
type results map[fabric.Endpoint][2]string

func resultsOf(o *hostset.Outcome) results {
	all := results{}
	for _, n := range o.NotJudged {
		all[n.Endpoint] = [2]string{"untested", "not judged"}
	}
	for _, ofPair := range []bool{true, false} {
		for _, f := range o.Findings {
			switch at := (fabric.Endpoint{Host: f.Host, Device: f.Device, Port: f.Port}); {
			case ofPair && f.Peer != nil:
				all[at], all[*f.Peer] = [2]string{"untested", "a pair fails"}, [2]string{"untested", "a pair fails"}
			case !ofPair && f.Peer == nil && f.Link == "":
				all[at] = [2]string{"failing", strings.ReplaceAll(string(f.Cause), "_", " ")}
			}
		}
	}
	return all
}

// of falls back on the port's host, and then on the whole run.
func (r results) of(at fabric.Endpoint) (tone, word string) {
	if found, own := r[at]; own {
		return found[0], found[1]
	}
	for _, wider := range []fabric.Endpoint{{Host: at.Host}, {}} {
		if found := r[wider]; found[0] == "untested" {
			return found[0], found[1]
		}
	}
	return "passing", "pass"
}
