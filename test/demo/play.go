package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// victim is the guest whose link is broken.
const victim = "b"

type breakage struct {
	command, help string
	fault         lab.Fault
}

var breakages = []breakage{
	{"down", "take the link of " + victim + " down", lab.LinkDown()},
	{"drop", "leave it up, and silently drop its RDMA traffic", lab.DropRDMA()},
	{"loss", "lose a fifth of that traffic", lab.LossIn(lab.RDMATraffic, 20)},
}

// game is the demo while it takes commands.
type game struct {
	*demo
	undo    lab.Undo // nil while the link is whole
	changed time.Time
	firing  map[string]bool
	mute    bool // Alertmanager did not answer the last time
}

// play takes commands and tells of alerts, until it is told to end.
func (d *demo) play(ctx context.Context, keyboard io.Reader) error {
	// A read of a terminal cannot be cancelled, so it has a goroutine that ends with the process.
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(keyboard); scanner.Scan(); {
			lines <- strings.ToLower(strings.TrimSpace(scanner.Text()))
		}
	}()
	g := &game{demo: d, changed: time.Now()}
	g.menu()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			d.say("")
			return nil
		case <-ticker.C:
			g.tellOfAlerts(ctx)
		case line, more := <-lines:
			if !more || slices.Contains([]string{"quit", "q", "exit"}, line) {
				return nil
			}
			if err := g.obey(ctx, line); err != nil {
				return err
			}
		}
	}
}

func (g *game) menu() {
	g.say("\n== Open these in a browser\n")
	g.say("  The fleet page     http://%s/", g.fleet.address)
	for _, guest := range g.lab.Guests() {
		g.say("  Status page of %s   %s/", guest.Name(), guest.URL())
	}
	g.say("  Metrics of a       %s/metrics", g.lab.Guest("a").URL())
	g.say("  Prometheus         %s/", g.monitor.URL())
	g.say("  Alertmanager       %s/", g.monitor.AlertmanagerURL())
	g.say("\n== Type one of these, and Enter\n")
	for _, b := range breakages {
		g.say("  %s   %s", b.command, b.help)
	}
	g.say("  link   break a link between two routers")
	g.say("  mend   repair the link\n  quit   remove the lab, as Ctrl-C does\n")
}

func (g *game) obey(ctx context.Context, command string) (err error) {
	i := slices.IndexFunc(breakages, func(b breakage) bool { return b.command == command })
	switch {
	case command == "mend" && g.undo == nil:
		g.say("Nothing is broken.")
		return nil
	case command != "mend" && command != "link" && i < 0:
		g.menu()
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if g.undo != nil {
		if err := g.undo(ctx); err != nil {
			return fmt.Errorf("mend the link: %w", err)
		}
		g.say("The link is mended. Its alerts clear by themselves.")
	}
	g.undo, g.changed = nil, time.Now()
	switch command {
	case "mend":
		return nil
	case "link":
		_, g.undo, err = g.breakLink(ctx)
		return err
	}
	if g.undo, err = g.lab.Guest(victim).Inject(ctx, 0, breakages[i].fault); err != nil {
		return fmt.Errorf("break the link: %w", err)
	}
	g.say("The link of %s is broken. Watch the status pages: alerts follow here.", victim)
	return nil
}

// tellOfAlerts prints those that have begun or ended. Like a pager, it leaves out a symptom whose cause fires.
func (g *game) tellOfAlerts(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	alerts, err := g.monitor.Alerts(limited)
	if err != nil && !g.mute && ctx.Err() == nil {
		g.say("Alertmanager does not answer: %v", err)
	}
	if g.mute = err != nil; g.mute {
		return
	}
	now, after := map[string]bool{}, time.Since(g.changed).Seconds()
	for _, alert := range alerts {
		key := alert.Name() + " " + fmt.Sprint(alert.Labels)
		if !alert.Inhibited() && !g.firing[key] {
			g.say("[%3.0f s] FIRING   %s: %s", after, alert.Name(), alert.Annotations["summary"])
		}
		if !alert.Inhibited() || g.firing[key] {
			now[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(g.firing)) {
		if name, _, _ := strings.Cut(key, " "); !now[key] {
			g.say("[%3.0f s] cleared  %s", after, name)
		}
	}
	if len(now) == 0 && len(g.firing) > 0 {
		g.say("No alert is firing.")
	}
	g.firing = now
}
