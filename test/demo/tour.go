package main

import (
	"context"
	"fmt"
	"sort"

	"github.com/prometheus/common/model"
)

// stops are run on guest a. A command that fails ends the demo.
var stops = []struct {
	title    string
	commands []string
}{
	{"What the host can do", []string{"fabric_exporter doctor b"}},
	{"RC", []string{
		"fabric_exporter probe b c --test read_lat --iterations 100",
		"fabric_exporter probe b --test write_bw --iterations 32 --verify",
	}},
	{"UD", []string{
		"fabric_exporter probe b --test send_lat --transport ud --iterations 100",
		"fabric_exporter probe b --test ping",
	}},
	{"RDS", []string{
		"fabric_exporter probe b --test ping --transport rds",
		"fabric_exporter probe b --test send_bw --transport rds --iterations 32 --verify",
	}},
	{"RDS statistics", []string{
		"fabric_exporter rds-info -n -I",
		"fabric_exporter rds-info -c | grep -E ' (send_queued|recv_delivered|send_pong|recv_ping|conn_reset) '",
	}},
}

// questions are put to Prometheus.
var questions = []string{
	"sum by (module) (fabric_probe_success)",
	`fabric_probe_rtt_seconds{instance="a",module="ping",quantile="0.5"}`,
	`sum by (local, remote) (fabric_rds_connection_up{instance="a"})`,
}

func (d *demo) tour(ctx context.Context) error {
	d.say("\nThe guests run real kernels with Soft-RoCE on emulated processors, so their figures say nothing of hardware.")
	for _, stop := range stops {
		d.say("\n== %s", stop.title)
		for _, command := range stop.commands {
			if err := d.show(ctx, command); err != nil {
				return err
			}
		}
	}
	d.say("\n== The continuous probes, in Prometheus")
	if err := d.askPrometheus(ctx); err != nil {
		return err
	}
	d.say("\n== A faulty link between switches")
	return d.showLink(ctx)
}

func (d *demo) show(ctx context.Context, command string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.say("\na$ %s", command)
	output, err := d.lab.Guest("a").Run(ctx, "set -o pipefail; "+command)
	if err != nil {
		return fmt.Errorf("%s: %w", command, err) // which holds the output
	}
	fmt.Fprint(d.out, output)
	return nil
}

func (d *demo) askPrometheus(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := d.monitor.Await(limited, fmt.Sprintf("sum(fabric_probe_success) == %d", pairs)); err != nil {
		verdicts, _ := d.monitor.Query(ctx, "fabric_probe_success") // the first error is the one to tell
		return fmt.Errorf("not all %d scheduled pairs pass: %w\n%v", pairs, err, verdicts)
	}
	for _, question := range questions {
		answer, err := d.monitor.Await(limited, question)
		if err != nil {
			return err
		}
		d.print(question, answer)
	}
	return d.monitor.CheckRules(limited)
}

func (d *demo) print(question string, answer model.Vector) {
	sort.Sort(answer)
	d.say("\n> %s", question)
	for _, sample := range answer {
		labels := sample.Metric.Clone()
		for _, told := range []model.LabelName{"__name__", "job", "instance", "quantile"} {
			delete(labels, told)
		}
		d.say("%v  %.3g", labels, float64(sample.Value))
	}
}
