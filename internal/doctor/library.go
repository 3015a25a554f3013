package doctor

import (
	"errors"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func (e *exam) checkLibibverbs() (loaded bool) {
	switch err := e.system.loadLibrary(probe.LibIBVerbs); {
	case err == nil:
		return true
	case errors.Is(err, errors.ErrUnsupported):
		e.add(fixIf(e.needsVerbs()), "library", "libibverbs", "libibverbs cannot be used: %v.", err).Fix = "Build with CGO_ENABLED=1."
	default:
		e.add(fixIf(e.needsVerbs()), "library", "libibverbs", "libibverbs cannot be loaded (%v).", err).
			Fix = "`apt install libibverbs1 ibverbs-providers` or `dnf install libibverbs`"
	}
	return false
}

func (e *exam) checkLibHNS(d device) {
	if e.uses(func(s spec.Spec) bool { return s.CongestType.Set }) && strings.HasPrefix(d.Driver, "hns") {
		if err := e.system.loadLibrary(probe.LibHNS); err != nil {
			e.add(Fix, "library", "libhns", "libhns cannot be loaded (%v), and congest_type on %s needs it.", err, d.Name).Fix = "Install a newer rdma-core, or leave congest_type out."
		}
	}
}

func (e *exam) checkLibfabric() {
	if err := e.system.loadLibrary(probe.LibFabric); err == nil {
		e.add(OK, "library", "libfabric", "libfabric loads, for probes over ofi.")
	} else {
		used := e.uses(func(s spec.Spec) bool { return s.Transport == spec.OFI })
		fix := "`apt install libfabric1` or `dnf install libfabric`"
		if errors.Is(err, errors.ErrUnsupported) {
			fix = "Build with CGO_ENABLED=1."
		}
		e.add(fixIf(used), "library", "libfabric", "libfabric cannot be loaded (%v). Only probes over ofi need it.", err).Fix = fix
	}
}
