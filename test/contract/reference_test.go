package contract_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/contract"
)

// code turns ~ into the backquote, which a raw string cannot hold.
func code(text string) string { return strings.ReplaceAll(text, "~", "`") }

const metricsIntro = `# Metrics

Every metric of ~/metrics~ and ~/probe~. What was not measured is absent, and so is a label that does not apply or is not known.
Go's ~go_*~ and the process's ~process_*~ are on ~/metrics~ too. [The rules](rules.md#suspects) add recorded series. [The lean profile](sizing.md#the-lean-profile) has only some of these.
`

// metricGroups are the sections of the page. A metric goes to the first whose pattern it matches.
var metricGroups = []struct{ title, pattern, intro string }{
	{"Verdicts", `^fabric_(port_(healthy|fault|shared_fault|congested|pings|incidents|last_blackout|expected_rate)|peer_port_fault|host_(maintenance|expected_ports|missing_ports)|rds_reader_)`,
		`[Verdicts](verdicts.md) says how they are reached, and explains each ~cause~. They belong to the collector ~probes~.`},
	{"Alarms", `^fabric_alarm_`, `The [alert rules](rules.md) read these. Each exists only while something is wrong, and names the host that it is about in ~peer~ and ~peer_rack~.
~prober~ is the host that says so, where that is another. ~since~ is the start, as text for a summary, and ~evidence~ is [the physical evidence](cables.md#evidence) in words.
Each that is about a port of this host has ~pci_address~, ~switch~, ~switch_port~ and ~cable~ where they are known.`},
	{"Cables", `^fabric_(inventory_|port_(cable|location|address|settings|down_reason|neighbour|switch|fec|bit|crc|symbol|module)_|device_(pcie_errors|acs))`,
		`[Cables](cables.md) says where each comes from. They belong to the collector ~probes~. A threshold's ~level~ is ~low_alarm~, ~low_warning~, ~high_warning~ or ~high_alarm~.`},
	{"Scheduled probes", `^fabric_(probe_|port_(probe_|rtt_|few_pairs|peers_busy))`, `A *pair* is one module's probe of one peer. It has the labels ~module~, ~peer~ and, where both hosts have a rack, ~scope~ (~rack~ or ~cross_rack~).
Over ~rc~, ~uc~ and ~ud~ it also has ~device~, ~port~, ~peer_device~ and ~peer_port~, and over ~rds~ it has ~local~, ~remote~ and ~tos~.
[Verdicts](verdicts.md#how-pings-are-counted) says how pings are counted, and [running a probe](probe.md#reasons) explains each ~reason~.
A ping's ~size~ is ~small~ or ~mtu~. ~fabric_port_probe_failures_total~ has the fabric's six reasons from 0, so that ~increase~ sees the first.
The histogram is both classic and native.`},
	{"Peers and modules", `^fabric_(host|peer|module|mesh|discovery)_`, `Every [discovery label](configure.md#files-and-labels) appears as ~rack~ does here, with ~host_~ or ~peer_~ in front.`},
	{"Ports and devices", `^fabric_(port|device)_`, `[Host statistics](host-statistics.md) says which drivers have which. ~direction~ is ~receive~ or ~transmit~,
and ~event~ is ~down~, ~up~ or ~readdressed~.`},
	{"RDS", `^fabric_rds_`, `[Host statistics](host-statistics.md#rds) says which of these only Oracle's kernel has.`},
	{"The exporter", `^fabric_(exporter|collector)_`, `Sessions, pollers, memory and the budget show its use of [the limits](configure.md#limits). ~role~ is ~initiator~ or ~responder~.
A collector that could not read everything still gives what it could.`},
	{"The fleet command", `^fabric_(link|switch|fleet)_`, `These are on the ~/metrics~ of [~fabric_exporter fleet~](links.md), and absent while it has no fresh round.
~from~ and ~to~ are a name where one is known, and otherwise an address. They are empty for a router that does not answer traces.`},
	{"One probe", `^probe_`, `These are the reply of [~/probe~](probe.md#probe). ~fabric_exporter probe --prom~ prints them too, with labels that tell its results apart.`},
}

func TestReferenceOfMetrics(t *testing.T) {
	left := summarise(slices.Concat(daemonFamilies(t), everyKindOfLink(t), probeFamilies(t), fleetFamilies(t)))
	pair := left[slices.IndexFunc(left, func(m metric) bool { return m.name == "fabric_probe_success" })].labels
	page := code(metricsIntro)
	for _, group := range metricGroups {
		page += "\n## " + group.title + "\n\n" + code(group.intro) + "\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
		belongs := regexp.MustCompile(group.pattern).MatchString
		for _, m := range left {
			if belongs(m.name) {
				page += contract.Row("`"+m.name+"`", m.kind+m.at(), labelCell(m.labels, pair), m.help)
			}
		}
		left = slices.DeleteFunc(left, func(m metric) bool { return belongs(m.name) })
	}
	for _, m := range left {
		t.Errorf("%s belongs to no section of the page", m.name)
	}
	contract.Reference(t, "metrics.md", page)
}

// labelCell names a pair's labels with one word.
func labelCell(labels, pair []string) string {
	var words []string
	if slices.Contains(labels, "module") && slices.Contains(labels, "peer") {
		words, labels = []string{"a pair's"}, slices.DeleteFunc(slices.Clone(labels), func(l string) bool { return slices.Contains(pair, l) })
	}
	for _, label := range labels {
		words = append(words, "`"+label+"`")
	}
	return strings.Join(words, ", ")
}

const optionsIntro = `# Options

An option has one name: as a key of a module or of ~defaults~, and as a parameter of ~/probe~. As a flag of
~fabric_exporter probe~ it has dashes for underscores, and the letter is perftest's. A switch is turned off with ~--no-NAME~.

A default follows what the adapter can do. A value that you set is honoured or refused, and so is an option that does not
apply to the test. Only ~defaults~ may hold options that some probes do not take.

| Kind of value | Write |
|---|---|
| size | ~65536~, ~64k~ or ~64KiB~ |
| time | ~10us~, ~100ms~, ~5s~. After ~-D~ or ~--duration~, a bare number is seconds |
| rate | ~385Gbit/s~, ~48GB/s~, or ~90%~ of the link. In a URL, ~%~ is ~%25~ |

## Tests and transports

`

func TestReferenceOfOptions(t *testing.T) {
	var b strings.Builder
	b.WriteString(code(optionsIntro))
	b.WriteString("| Test | Default transport | Also over |\n|---|---|---|\n")
	for _, test := range spec.Tests() {
		var names []string
		for _, transport := range test.Transports() {
			names = append(names, "`"+string(transport)+"`")
		}
		b.WriteString(contract.Row("`"+string(test)+"`", names[0], strings.Join(names[1:], ", ")))
	}
	group := ""
	for _, o := range spec.Options() {
		if o.Group != group {
			group = o.Group
			fmt.Fprintf(&b, "\n## %s\n\n| Option | Meaning | Values | Default | Applies to |\n|---|---|---|---|---|\n", group)
		}
		name := "`" + o.Name + "`"
		if o.Short != 0 {
			name += fmt.Sprintf(" (`-%c`)", o.Short)
		}
		b.WriteString(contract.Row(name, o.Help, o.Accepts(), o.Default, o.AppliesTo()))
	}
	contract.Reference(t, "options.md", b.String())
}
