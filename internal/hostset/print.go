package hostset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// Question is the command that an outcome answers.
type Question struct {
	// Subject starts the first line, and answers ends it.
	Subject string
	answers map[Verdict]string
	advises bool
}

var yesIsGood = map[Verdict]string{Pass: "yes", Fail: "no", Unknown: "cannot tell"}

// The questions.
var (
	Fit      = Question{"Fit for a job", yesIsGood, true}
	Accepted = Question{"Accepted", yesIsGood, true}
	Network  = Question{"Network", map[Verdict]string{Pass: "no", Fail: "yes", Unknown: "cannot tell"}, false}
)

// Answer is the first line.
func (q Question) Answer(v Verdict) string { return q.Subject + ": " + q.answers[v] }

// WriteJSON writes one object.
func (o *Outcome) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(o) }

// Action is the last column of a finding. The Slurm health check reads the lines that end in "drain".
func (f *Finding) Action() string {
	switch {
	case f.Drain:
		return "drain"
	case f.Shared:
		return "shared by most hosts"
	}
	return ""
}

// Advice says what to look at.
func (f *Finding) Advice() string {
	switch {
	case f.Link != "":
		return "Check the cables and switch ports there. No host is at fault."
	case f.Pattern != "":
		return "Check the switches' uplinks, load balancing, PFC and ECN. If the fabric is oversubscribed by design, lower --min-loaded-bandwidth."
	case f.Shared:
		return "Most hosts have this fault, so draining would not help. Check the switches, the subnet manager and the settings that the hosts share."
	case f.Peer != nil:
		return `Neither end is known to be at fault. List more hosts, or have "fabric_exporter fleet" name the link between them.`
	}
	return phrase.Remedy(f.Cause)
}

// Details has the cable and the physical evidence, where those are known.
func (f *Finding) Details() string {
	cable := phrase.Cable(f.Place)
	if cable != "" {
		cable = "It leads to " + cable + "."
	}
	return strings.TrimSpace(cable + " " + phrase.Evidence(f.Clues))
}

// Write prints for a person. The last line has the hosts to drain.
func (o *Outcome) Write(w io.Writer, q Question) error {
	var b bytes.Buffer
	fmt.Fprintln(&b, q.Answer(o.Verdict))
	o.writeFindings(&b)
	for _, load := range o.Loads {
		fmt.Fprintln(&b, load)
	}
	for _, group := range o.NotJudgedGroups() {
		fmt.Fprintf(&b, "Not judged: %s\n", strings.TrimPrefix(group.Where+": "+group.Reason, ": "))
	}
	if q.advises {
		o.writeAdvice(&b)
	}
	drain := "none"
	if len(o.Drain) > 0 {
		drain = hostlist.Compress(o.Drain)
	}
	fmt.Fprintln(&b, "Drain:", drain)
	_, err := io.WriteString(w, printable.Lines(b.String()))
	return err
}

// mostShown bounds the findings that drain nothing. The JSON has them all.
const mostShown = 40

func (o *Outcome) writeFindings(w io.Writer) {
	var b bytes.Buffer
	table, shown := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0), 0
	for i, f := range slices.Concat(o.Findings, o.Warnings) {
		action := f.Action()
		if i >= len(o.Findings) {
			action = "warning"
		}
		if !f.Drain {
			shown++
		}
		if f.Drain || shown <= mostShown {
			fmt.Fprintf(table, "%s\t%s\t%s\n", printable.Text(f.Where()), printable.Text(f.Summary), action)
		}
	}
	_ = table.Flush() // into a buffer
	for line := range strings.Lines(b.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
	if shown > mostShown {
		fmt.Fprintf(w, "And %d more that drain no host. --json lists them all.\n", shown-mostShown)
	}
}

// writeAdvice gives each piece once, with the places that it is about.
func (o *Outcome) writeAdvice(w io.Writer) {
	var order []string
	places := map[string][]string{}
	for _, f := range o.Findings {
		advice := f.Advice()
		if !f.Shared {
			advice = strings.TrimSpace(f.Details() + " " + advice)
		}
		if places[advice] == nil && advice != "" {
			order = append(order, advice)
		}
		places[advice] = append(places[advice], f.Where())
	}
	for _, advice := range order {
		fmt.Fprintf(w, "%s: %s\n", printable.Text(phrase.Some(places[advice])), printable.Text(advice))
	}
}

// Unjudged is some hosts or ports that could not be judged for one reason.
type Unjudged struct{ Where, Reason string }

// NotJudgedGroups joins the whole hosts that have the same reason into a range, and likewise the ports of one name.
func (o *Outcome) NotJudgedGroups() (groups []Unjudged) {
	hosts := map[NotJudged][]string{}
	var order []NotJudged
	for _, n := range o.NotJudged {
		name := n.Host
		n.Host = ""
		if hosts[n] == nil {
			order = append(order, n)
		}
		hosts[n] = append(hosts[n], name)
	}
	for _, n := range order {
		names := hosts[n]
		n.Host = hostlist.Compress(names)
		groups = append(groups, Unjudged{printable.Text(n.String()), printable.Text(n.Reason)})
	}
	return groups
}
