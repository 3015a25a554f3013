package foreign

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// highestPort is the most that an adapter's port can be.
const highestPort = 255

// tuning are the options that perftest's users give to every test, also where they mean nothing.
var tuning = []string{"depth", "rx_depth", "post_list", "cq_moderation", "qps", "inline", "outstanding_reads", "qp_timeout", "retry_count", "srq",
	"relaxed_ordering", "reversed"}

// takeOwn passes one of the command's own flags on, unless perftest means something else by it.
func (l *line) takeOwn(w word) {
	number, _ := strconv.Atoi(w.value) // 0 for anything else
	switch option := w.flag.Option; {
	case w.flag.Long == "port" && w.typed[0][1] == '-' && number > highestPort:
		l.ignore(w, otherPort)
	case !l.ofPerftest || option == "" || w.flag.TakesValue != w.valued:
		l.out = append(l.out, w)
	case option == "tos" && l.kind.Transport != spec.RDSSocket:
		l.trafficClass(w)
	case option == "mtu" && number > 0 && l.problemOf(option, w.value) != nil:
		l.ignore(w, "it is not a valid RDMA MTU, so the ports' own MTU is used, as in perftest")
	case option == "duration" || option == "atomic": // the command reads perftest's forms of these itself
		l.out = append(l.out, w)
	case !w.valued:
		l.pass(w, l.problemOf(option, "true"))
	default:
		l.pass(w, l.problemOf(option, w.value))
	}
}

func (l *line) pass(w word, problem error) {
	if problem != nil {
		l.reject(w, problem)
	} else {
		l.out = append(l.out, w)
	}
}

// problemOf checks one option by itself, and against the test.
func (l *line) problemOf(option, value string) error {
	if _, err := spec.Parse(spec.Values{option: value}); err != nil || l.applies(option) || slices.Contains(tuning, option) {
		return err
	}
	return fmt.Errorf("it does not apply to %s over %s", l.kind.Test, l.kind.Transport)
}

// dropOverridden takes out what perftest would pass over, and the probe command would refuse.
func (l *line) dropOverridden() {
	var kept []word
	for i, w := range l.out {
		if w.flag == nil || w.flag.Option == "" {
			kept = append(kept, w)
			continue
		}
		option := w.flag.Option
		switch {
		case slices.ContainsFunc(l.out[i+1:], func(later word) bool { return later.flag != nil && later.flag.Option == option }):
		case option == "size" && l.has("all"):
			l.ignore(w, "-a runs every size")
		case option == "iterations" && l.has("duration"):
			l.ignore(w, "-D sets the test's length")
		case option == "reversed" && l.has("bidirectional"):
			l.ignore(w, "with -b both ends send")
		case slices.Contains(tuning, option) && !l.applies(option):
			l.ignore(w, fmt.Sprintf("it does not apply to %s over %s", l.kind.Test, l.kind.Transport))
		default:
			kept = append(kept, w)
		}
	}
	l.out = kept
}

// applies is true where the line does not settle the test.
func (l *line) applies(option string) bool {
	return l.kind.Test == "" || slices.ContainsFunc(spec.Options(), func(o spec.Option) bool {
		return o.Name == option && o.Applies(l.kind.Test, l.kind.Transport)
	})
}
