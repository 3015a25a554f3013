package doctor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

func (e *exam) checkRDS() {
	const load = "`modprobe rds_rdma` or `modprobe rds_tcp`, and name it in /etc/modules-load.d."
	status := rdsinfo.Host{Sysfs: e.system.sys, Procfs: e.system.proc}.Status()
	level, need := Note, "Only probes over rds and the RDS statistics need it."
	if modules := e.modules(overRDS); len(modules) > 0 {
		level, need = Fix, fmt.Sprintf("The configuration's %q probes over rds.", modules[0].Name)
	}
	var carriers []string
	if status.RDMA {
		carriers = append(carriers, "RDMA")
	}
	if status.TCP {
		carriers = append(carriers, "TCP")
	}
	switch {
	case !status.Loaded:
		e.add(level, "rds", "rds", "The kernel module rds is not loaded. %s", need).Fix = load
		return
	case carriers == nil:
		e.add(level, "rds", "rds", "The kernel module rds is loaded without a transport. %s", need).Fix = load
		return
	}
	for _, module := range e.modules(overRDS) {
		asked := module.Spec.RDSTransport.Value
		switch overRDMA := asked == spec.RDSOverRDMA || module.Spec.TOS.Value != 0; {
		case overRDMA && !status.RDMA:
			e.add(Fix, "rds", "rds_rdma", "The kernel module rds_rdma is not loaded, and %q needs it.", module.Name).Fix = "`modprobe rds_rdma`"
		case asked == spec.RDSOverTCP && !status.TCP:
			e.add(Fix, "rds", "rds_tcp", "The kernel module rds_tcp is not loaded, and %q needs it.", module.Name).Fix = "`modprobe rds_tcp`"
		case (overRDMA || !status.TCP) && e.system.ownNetwork():
			e.add(Fix, "rds", "rds_rdma", "%q needs RDS over RDMA, which works only in the host's network namespace.", module.Name).Fix = hostNetwork
		}
	}
	e.checkRDSTables(strings.Join(carriers, " and "))
}

func (e *exam) checkRDSTables(carriers string) {
	tables, err := e.system.rdsTables()
	if err != nil {
		e.add(Fix, "rds", "rds", "RDS is loaded, but its tables cannot be read: %v.", err).
			Fix = "Let the process open RDS sockets: AF_RDS in a unit's RestrictAddressFamilies, or in a container's seccomp profile."
		return
	}
	var lacking []string
	for _, table := range rdsinfo.Tables() {
		switch err := tables.Errors[table]; {
		case errors.Is(err, rdsinfo.ErrUnsupported):
			lacking = append(lacking, table.String())
		case err != nil:
			e.add(Fix, "rds", table.String(), "The RDS table %s cannot be read: %v.", table, err).Fix = "`fabric_exporter rds-info` shows the others. Look at `dmesg`."
		}
	}
	text := "RDS runs over " + carriers + "."
	if len(lacking) > 0 {
		text += " This kernel has no statistics for: " + strings.Join(lacking, ", ") + "."
	}
	e.add(OK, "rds", "rds", "%s", text)
}
