// Command generate writes the dashboards and rules, with the shipped timings unless flags give others.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fabric-exporter/fabric_exporter/dashboards"
)

func main() {
	t := dashboards.Shipped()
	out := flag.String("out", ".", "the folder in which to write grafana/ and prometheus/")
	flag.DurationVar(&t.Scrape, "scrape", t.Scrape, "between scrapes")
	flag.DurationVar(&t.Evaluation, "evaluation", t.Evaluation, "the time between evaluations of the alerts about outages and loss")
	flag.DurationVar(&t.Window, "window", t.Window, "the time over which rates are taken")
	flag.DurationVar(&t.Hold, "hold", t.Hold, "how long a condition that the daemon does not judge must last before it alerts; most must last one window longer")
	flag.DurationVar(&t.Recent, "recent", t.Recent, "how long a flap, a reset or a corrupt payload counts")
	flag.DurationVar(&t.Sustained, "sustained", t.Sustained, "how long a port must be slow before it alerts")
	flag.DurationVar(&t.Lasting, "lasting", t.Lasting, "how long most of the fleet must be slow before it alerts")
	flag.DurationVar(&t.Sample, "sample", t.Sample, "the time between the samples of a baseline, which needs three")
	flag.DurationVar(&t.Memory, "memory", t.Memory, "the time that a baseline covers, and how long a port that was up counts as missing")
	flag.DurationVar(&t.Retired, "retired", t.Retired, "how long an RDS connection must stay down to count as retired")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "generate: unexpected argument %q: name the folder with -out\n", flag.Arg(0))
		os.Exit(2)
	}
	if err := write(*out, t); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func write(dir string, t dashboards.Timings) error {
	files, err := dashboards.Files(t)
	if err != nil {
		return err
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
