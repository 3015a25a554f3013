package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// outcome is what became of one fault in one monitor. A time of 0 was not measured.
type outcome struct {
	fault, host, suspect    string
	profile                 profile
	quick                   bool
	named, fired, delivered time.Duration // from the start of the injection
	cleared                 time.Duration // from the repair
	alerts                  []string      // that reached a person
	problems                []string
}

func (o *outcome) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(o.problems, text) {
		o.problems = append(o.problems, text)
	}
}

func (o *outcome) row() string {
	seconds := func(d time.Duration) string {
		if d == 0 {
			return "-"
		}
		return fmt.Sprintf("%.1f", d.Seconds())
	}
	verdict := "pass"
	if len(o.problems) > 0 {
		verdict = strings.Join(append([]string{"FAIL"}, o.problems...), "; ")
	}
	timings := "shipped"
	if o.quick {
		timings = "short"
	}
	return "| " + strings.Join([]string{o.fault, timings, string(o.profile), o.host, cmp.Or(o.suspect, "none"), seconds(o.named),
		cmp.Or(strings.Join(o.alerts, ", "), "none"), seconds(o.fired), seconds(o.delivered), seconds(o.cleared), verdict}, " | ") + " |"
}

// printTable writes Markdown.
func printTable(out io.Writer, outcomes []*outcome) {
	fmt.Fprintln(out, "| Fault | Timings | Profile | At | First suspect | Named, s | Alerts | Fired, s | Delivered, s | Cleared, s | Result |")
	fmt.Fprintln(out, "|---|---|---|---|---|--:|---|--:|--:|--:|---|")
	for _, o := range outcomes {
		fmt.Fprintln(out, o.row())
	}
}
