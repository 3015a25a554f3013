package web

import (
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
)

// renamedPrefix goes before a name that cannot be a target's label as it is.
const renamedPrefix = "label_"

// ownLabels are those of the exporter's series, and of what the shipped rules make of them. Prometheus
// would let a target's label take their place. The label rack is not one, since the rules take it from the same list.
// Nor are those that only the exporter's build and session counts have, such as role: no rule or dashboard reads them.
// Nor are those about cables that a site may well use, such as switch: its queries must keep working, and the rules cope with them.
var ownLabels = strings.Fields(`alertname alertstate board bursts cause clock collector device direction driver dscp event evidence firmware
	host_rack kind le link_layer local local_port mapped model module netdev numa_node path pci_address peer peer_device
	peer_port peer_rack pid port priority prober process quantile queue rail reason remote resource scope service_level severity
	shared_with side since size source stat state table test tos transport`)

// targetLabels returns a host's labels under names that every Prometheus accepts.
// Of two names that become the same, one that needed no change holds, and otherwise the first.
func targetLabels(labels hostlabels.Set) map[string]string {
	valid := map[string]string{}
	for written, value := range labels.All() {
		name := targetLabelName(written)
		if _, taken := valid[name]; (!taken || name == written) && suitsTarget(name, value) {
			valid[name] = value
		}
	}
	return valid
}

func targetLabelName(name string) string {
	if !model.LegacyValidation.IsValidLabelName(name) {
		name = strings.Map(func(r rune) rune {
			if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
				return r
			}
			return '_'
		}, name)
		// Two underscores would make it an instruction to Prometheus.
		if name[0] <= '9' || strings.HasPrefix(name, model.ReservedLabelPrefix) {
			return renamedPrefix + name
		}
	}
	if slices.Contains(ownLabels, name) {
		return renamedPrefix + name
	}
	return name
}

func suitsTarget(name, value string) bool {
	switch name {
	case model.ScrapeIntervalLabel, model.ScrapeTimeoutLabel: // Prometheus drops a target for a bad one
		duration, err := model.ParseDuration(value)
		return err == nil && duration > 0
	}
	return !maintenance.IsLabel(name) // it would change all the host's series when it comes and goes
}
