package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// outcome is what became of one fault. A time of 0 was not measured.
type outcome struct {
	fault, host, suspect string
	named, alerted       time.Duration // from the start of the injection
	cleared              time.Duration // from the repair
	alerts               []string
	problems             []string
	stopped              bool // by an error
}

func (o *outcome) problem(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(o.problems, text) {
		o.problems = append(o.problems, text)
	}
}

func (o outcome) row() string {
	seconds := func(d time.Duration) string {
		if d == 0 {
			return "-"
		}
		return fmt.Sprintf("%.1f", d.Seconds())
	}
	verdict := "pass"
	if len(o.problems) > 0 || o.stopped {
		verdict = strings.Join(append([]string{"FAIL"}, o.problems...), "; ")
	}
	return "| " + strings.Join([]string{o.fault, o.host, cmp.Or(o.suspect, "none"), seconds(o.named),
		cmp.Or(strings.Join(o.alerts, ", "), "none"), seconds(o.alerted), seconds(o.cleared), verdict}, " | ") + " |"
}

// printTable writes Markdown.
func printTable(out io.Writer, outcomes []outcome) {
	fmt.Fprintln(out, "| Fault | At | First suspect | Named, s | Alerts | Fired, s | Cleared, s | Result |\n|---|---|---|--:|---|--:|--:|---|")
	for _, o := range outcomes {
		fmt.Fprintln(out, o.row())
	}
}
