package foreign

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// perftest's units, in bytes per second.
const (
	gigabit  = 1e9 / 8
	mebibyte = float64(spec.MiB)
)

func sets(long, value string) func(*line, word) {
	return func(l *line, w word) { l.set(w, long, value) }
}

func (l *line) gpu(w word) {
	if l.set(w, "gpu", w.value) && !l.has("peer-gpu") {
		l.set(w, "peer-gpu", w.value)
	}
}

func (l *line) gpuMemoryType(w word) {
	if w.value != "0" {
		l.refuse(w, "only the GPU's own memory is tested, which is type 0")
	}
}

func (l *line) trafficClass(w word) {
	const ecnBits = 2
	class, err := strconv.ParseUint(w.value, 0, 8)
	switch {
	case l.kind.Transport == spec.RDSSocket:
		l.refuse(w, "over RDS, give the type of service as --tos, and the length of a run as --duration")
	case err != nil:
		l.reject(w, errors.New("give a traffic class from 0 to 255"))
	default:
		l.set(w, "dscp", strconv.FormatUint(class>>ecnBits, 10))
	}
}

func (l *line) source(w word) {
	if l.kind.Transport == spec.RDSSocket {
		l.set(w, "source", w.value)
	} else {
		l.set(w, "source-ip", w.value)
	}
}

func (l *line) core(w word) { l.set(w, "cpu", w.value) }

func (l *line) partition(w word) {
	if w.value != "0" {
		l.refuse(w, "an index differs between hosts. Give the key's value with --pkey")
	}
}

func (l *line) ipv6(w word) {
	if !l.has("gid-index") {
		l.refuse(w, "choose an IPv6 GID with -x")
	}
}

func positive(w word) (float64, error) {
	number, err := strconv.ParseFloat(w.value, 64)
	if err != nil || number <= 0 {
		return 0, errors.New("give a number over 0")
	}
	return number, nil
}

func bitRate(bytesPerSecond float64) string {
	return strconv.FormatFloat(bytesPerSecond/gigabit, 'f', -1, 64) + "Gbit/s"
}

func (l *line) rateLimit(w word) {
	number, err := positive(w)
	switch units := cmp.Or(l.valueOf("rate_units"), "g"); {
	case err != nil:
		l.reject(w, err)
	case units == "g":
		l.set(w, "static-rate", bitRate(number*gigabit))
	case units == "M": // megabytes of 10⁶, since no rate of verbs is a whole number of the others
		l.set(w, "static-rate", bitRate(number*1e6))
	default:
		l.refuse(w, "the adapter paces by bits, and not by packets")
	}
}

func (l *line) rateQualifier(w word) {
	if w.flag.Long == "rate_limit_type" && !strings.EqualFold(w.value, "HW") {
		l.ignore(w, "it is always the adapter that paces")
	}
}

// least converts perftest's two limits. Where a line has both, the higher decides.
func (l *line) least(w word) {
	own, err := l.leastOf(w)
	if err != nil {
		l.reject(w, err)
		return
	}
	for _, other := range l.words {
		if other.flag != nil && other.flag.rule == w.flag.rule {
			rate, _ := l.leastOf(other) // it is reported at its own turn
			own = max(own, rate)
		}
	}
	l.out = slices.DeleteFunc(l.out, func(earlier word) bool {
		return earlier.flag == l.flags.named("min-bandwidth") && !l.has("min-bandwidth")
	})
	l.set(w, "min-bandwidth", bitRate(own))
}

func (l *line) leastOf(w word) (bytesPerSecond float64, err error) {
	number, err := positive(w)
	switch {
	case err != nil:
		return 0, err
	case w.flag.Long == "limit_bw" && l.has("report_gbits"):
		return number * gigabit, nil
	case w.flag.Long == "limit_bw":
		return number * mebibyte, nil
	}
	size := l.kind.MessageSize(0)
	if l.has("size") {
		size, _ = spec.ParseSize(l.valueOf("size")) // 0 for a bad one
	}
	if size == 0 || l.has("all") {
		return 0, fmt.Errorf("a limit of %s million messages a second needs one size, given with -s", w.value)
	}
	return number * 1e6 * float64(size), nil
}
