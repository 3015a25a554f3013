package monitor_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/monitor"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

func TestScrapesAlertsAndInhibits(t *testing.T) {
	short.Skip(t, short.NeedsProgram)
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `fabric_host_info{peer="a"} 1
fabric_alarm_peer_unreachable{peer="z",prober="a"} 1
fabric_alarm_peer_unreachable{peer="z",prober="b"} 1
`)
	}))
	defer exporter.Close()
	timings := monitor.Quick()
	timings.Hold = time.Second
	m := monitor.New(t, monitor.Options{Timings: timings, Targets: []monitor.Target{{Address: exporter.Listener.Addr().String()}}})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	// Each case is a host of its own: a cause, then a symptom, and whether that is hidden.
	cases := []struct {
		cause, symptom string
		hidden         bool
	}{
		{"FabricPortDown device=d0 port=1", "FabricHostUnreachable", true},
		{"FabricPortDown device=d0 port=1", "FabricPortLoss device=d0 port=1", true},
		{"FabricPortDown device=d0 port=1", "FabricPortLoss device=d1 port=1", false},
		{"FabricHostUnreachable", "FabricExporterDown", true},
		{"FabricHostUnreachable", "FabricRDSConnectionDown address=192.0.2.1", true},
		{"FabricHostUnreachable peer=other", "FabricRDSConnectionDown address=192.0.2.2", false},
		{"FabricHostFailing", "FabricPortDown device=d0 port=1", true},
		{"FabricRackFailing peer= rack=r1", "FabricPortDown device=d0 port=1 rack=r1", true},
		{"FabricRackFailing peer= rack=r1", "FabricPortDown device=d0 port=1 rack=r2", false},
		{"FabricRackFailing peer= rack=r1", "FabricPortDown device=d0 port=1", false},
		{"FabricRackFailing peer= rack=r3 rail=0", "FabricPortDown device=d0 port=1 rack=r3 rail=0", true},
		{"FabricRackFailing peer= rack=r3 rail=0", "FabricPortDown device=d1 port=1 rack=r3 rail=1", false},
		{"FabricRackFailing peer= rack=r3 rail=0", "FabricHostFailing rack=r3", false},
		{"FabricRackFailing peer= rack=r4 rail=0 extent=hosts", "FabricHostUnreachable rack=r4", true},
		{"FabricHostFailing", "FabricHostUnreachable", true},
		{"FabricHostUnreachable", "FabricHostFailing", false},
		{"FabricPortDown device=d0 port=1", "FabricHostFailing", false},
		{"FabricPhysicalErrors device=d0 port=1", "FabricPortLoss device=d0 port=1", false},
		{"FabricPortLoss device=d0 port=1", "FabricPhysicalErrors device=d0 port=1", true},
		{"FabricPortLoss device=d0 port=1", "FabricLinkDegrading device=d0 port=1", true},
		{"FabricPauseStorm device=d0 port=1", "FabricPortSilent device=d0 port=1", true},
		{"FabricPCIeWidthLow device=d0", "FabricBandwidthRegression device=d0 port=1", true},
		{"FabricLatencyRegression device=d0 port=1", "FabricLatencyOutlier device=d0 port=1", true},
		{"FabricExporterDown", "FabricPortDown device=d0 port=1", false},
		{"FabricLinkLoss from=leaf1", "FabricSwitchLoss", true},
		{"FabricSwitchFailing failing_switch=spine1", "FabricLinkLoss failing_switch=spine1", true},
		{"FabricSwitchFailing failing_switch=spine1", "FabricLinkLoss", false},
	}
	type posted struct {
		Labels map[string]string `json:"labels"`
	}
	var alerts []posted
	for i, c := range cases {
		for role, text := range map[string]string{"cause": c.cause, "symptom": c.symptom} {
			words := strings.Fields(text)
			labels := map[string]string{"alertname": words[0], "peer": fmt.Sprint("h", i), "role": role}
			for _, word := range words[1:] {
				key, value, _ := strings.Cut(word, "=")
				labels[key] = value
			}
			alerts = append(alerts, posted{labels})
		}
	}
	body, err := json.Marshal(alerts)
	if err != nil {
		t.Fatal(err)
	}
	response, err := http.Post(m.AlertmanagerURL()+"/api/v2/alerts", "application/json", strings.NewReader(string(body)))
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()

	var held []monitor.Alert
	for !slices.ContainsFunc(held, func(a monitor.Alert) bool { return a.Name() == "FabricHostUnreachable" && a.Labels["peer"] == "z" }) {
		time.Sleep(200 * time.Millisecond)
		if held, err = m.Alerts(ctx); err != nil {
			t.Fatal(err)
		}
	}
	for i, c := range cases {
		at := slices.IndexFunc(held, func(a monitor.Alert) bool {
			return a.Labels["role"] == "symptom" && a.Labels["peer"] == fmt.Sprint("h", i)
		})
		if at < 0 || held[at].Inhibited() != c.hidden {
			t.Errorf("%q beside %q: found at %d, want hidden %t", c.symptom, c.cause, at, c.hidden)
		}
	}
	if found, err := m.Await(ctx, "fabric:host:info"); err != nil || found[0].Metric["peer"] != "a" {
		t.Errorf("recorded hosts: %v, %v", found, err)
	}
	if _, err := m.Query(ctx, "sum("); err == nil || !strings.Contains(err.Error(), "parse error") {
		t.Errorf("a bad query gave %v", err)
	}
	if err := m.CheckRules(ctx); err != nil {
		t.Error(err)
	}
}
