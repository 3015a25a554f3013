package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// tablePrinter writes for people.
type tablePrinter struct {
	w         io.Writer
	histogram bool
	stressed  bool // rows of a stress test stand above the table
}

func (*tablePrinter) add(row) {}

func (p *tablePrinter) finish(all []series) error {
	if len(all) == 0 {
		return nil
	}
	all = worstFirst(all)
	rows := slices.Concat(all...)
	var histograms string
	if p.histogram {
		histograms = histogramsOf(rows)
	}
	w := bufio.NewWriter(p.w)
	gap := when(p.stressed, "\n")
	for _, section := range []string{heading(rows), table(rows), stressSummaries(rows), histograms, routes(all), traceTables(rows), remarks(all), tally(rows)} {
		if section != "" {
			fmt.Fprint(w, gap, section)
			gap = "\n"
		}
	}
	if err := w.Flush(); err != nil {
		return fmt.Errorf("write the table: %w", err)
	}
	return nil
}

func heading(rows series) string {
	kind := rows[max(0, slices.IndexFunc(rows, func(r row) bool { return r.check == "" }))].Spec
	text := fmt.Sprintf("%s over %s.", kind.Test, kind.Transport)
	if kind.Bidirectional.Value {
		text += " Bandwidth is the sum of both directions."
	}
	if kind.Reversed.Value {
		text += " The peer posts the messages."
	}
	for _, c := range shownColumns(rows) {
		switch c.title {
		case "P50":
			text += " Times are whole round trips."
		case halfTitle:
			text += " " + halfTitle + " is half a round trip, as perftest prints it."
		}
	}
	return text + "\n"
}

func shownColumns(rows series) []column {
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return !slices.ContainsFunc(rows, func(r row) bool { return c.cell(r) != "" })
	})
}

func table(rows series) string {
	lines := make([]string, 1+len(rows))
	for _, c := range shownColumns(rows) {
		cells, width := []string{c.title}, len(c.title)
		for _, r := range rows {
			cell := c.cell(r)
			if cell == "" {
				cell = "-"
			}
			cells, width = append(cells, cell), max(width, utf8.RuneCountInString(cell))
		}
		if c.text {
			width = -width
		}
		for i, cell := range cells {
			lines[i] += fmt.Sprintf("%*s  ", width, cell)
		}
	}
	var b strings.Builder
	for _, line := range lines {
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return b.String()
}

// routes spells out each route to a single target. With many, the table's own columns must do.
func routes(all []series) string {
	var lines []string
	var target spec.Target
	for _, r := range slices.Concat(all...) {
		if r.check != "" {
			continue
		}
		if target != (spec.Target{}) && r.Target != target {
			return ""
		}
		target = r.Target
		if route := describeRoute(r.Route); route != "" && !slices.Contains(lines, "Path: "+route+"\n") {
			lines = append(lines, "Path: "+route+"\n")
		}
	}
	return strings.Join(lines, "")
}

// remarks gives each piece of advice once, with the probes that it is about.
func remarks(all []series) string {
	var order []string
	about := map[string][]string{}
	for _, s := range all {
		rowsWith := map[string]series{}
		for _, r := range s {
			for _, remark := range r.remarks() {
				if rowsWith[remark] == nil && about[remark] == nil {
					order = append(order, remark)
				}
				rowsWith[remark] = append(rowsWith[remark], r)
			}
		}
		for remark, rows := range rowsWith {
			about[remark] = append(about[remark], subject(rows, len(rows) == len(s)))
		}
	}
	var b strings.Builder
	previous := ""
	for _, remark := range order {
		const named = 8
		subjects := slices.Compact(about[remark])
		if more := len(subjects) - named; more > 1 {
			subjects = append(subjects[:named], fmt.Sprintf("and %d more", more))
		}
		if title := strings.Join(subjects, ", "); title != previous {
			fmt.Fprintf(&b, "%s:\n", title)
			previous = title
		}
		fmt.Fprintf(&b, "  %s\n", remark)
	}
	return b.String()
}

func (r row) remarks() (remarks []string) {
	if r.Failure != nil {
		remarks = append(remarks, r.Failure.Error())
	}
	if r.Unjudged != "" {
		remarks = append(remarks, "unjudged: "+r.Unjudged)
	}
	for _, warning := range r.Warnings {
		remarks = append(remarks, "warning: "+warning)
	}
	for _, note := range r.Notes {
		remarks = append(remarks, "note: "+note)
	}
	if p := r.Pings; p != nil && p.Small.Lost+p.MTU.Lost+p.Late+p.Duplicate+p.Damaged > 0 {
		remarks = append(remarks, fmt.Sprintf("pings: %d of %d small and %d of %d full-size ones lost; %d late, %d duplicate, %d damaged; dead flows: %d.",
			p.Small.Lost, p.Small.Sent, p.MTU.Lost, p.MTU.Sent, p.Late, p.Duplicate, p.Damaged, p.PathsFailing))
	}
	return remarks
}

// subject names some rows of a series, or the whole of it.
func subject(rows series, whole bool) string {
	s := rows[0].Spec
	s.Size = spec.Opt[spec.Size]{}
	text := describe(rows[0].Target, s)
	if whole {
		return text
	}
	var sizes []string
	for _, r := range rows {
		sizes = append(sizes, r.size().String())
	}
	return text + " at " + strings.Join(sizes, " ")
}

func tally(rows series) string {
	if len(rows) == 1 {
		return ""
	}
	counts := map[verdict]int{}
	for _, r := range rows {
		counts[r.verdict()]++
	}
	text := fmt.Sprintf("%d passed", counts[passed])
	for _, part := range []struct {
		verdict
		words string
	}{{faulty, "failed through the fabric"}, {untested, "could not be tested"}, {unjudged, "could not be judged"}} {
		if n := counts[part.verdict]; n > 0 {
			text += fmt.Sprintf(", %d %s", n, part.words)
		}
	}
	return text + ".\n"
}
