package lab

import (
	"cmp"
	"fmt"
	"io"
	"os"
)

// RDS says which RDS transports the guests load at boot.
type RDS string

// The choices of RDS transport. With RDSNone no RDS module is loaded.
const (
	RDSOverRDMA RDS = "rdma"
	RDSOverTCP  RDS = "tcp"
	RDSBoth     RDS = "both"
	RDSNone     RDS = "none"
)

var rdsModules = map[RDS]string{RDSOverRDMA: "rds_rdma", RDSOverTCP: "rds_tcp", RDSBoth: "rds_rdma rds_tcp", RDSNone: ""}

// Kernel is a series of Debian's kernel.
type Kernel string

// The kernels that Debian 12 offers.
const (
	Kernel612 Kernel = "6.12"
	Kernel61  Kernel = "6.1"
)

// Options describe a lab. The zero value is two guests of one core on one rail, with RDS over RDMA on Linux 6.12.
type Options struct {
	Hosts   int // 2 to 4, named a to d
	Rails   int // 1 or 2; rail N is ethN and rxeN in every guest
	CPUs    int // of each guest, 1 to 8
	RDS     RDS
	Kernel  Kernel
	Systemd bool      // boot with systemd as process 1
	Log     io.Writer // for a few lines of progress; the default is standard error
}

func (o Options) complete() (Options, error) {
	o.Hosts = cmp.Or(o.Hosts, 2)
	o.Rails = cmp.Or(o.Rails, 1)
	o.CPUs = cmp.Or(o.CPUs, 1)
	o.RDS = cmp.Or(o.RDS, RDSOverRDMA)
	o.Kernel = cmp.Or(o.Kernel, Kernel612)
	if o.Log == nil {
		o.Log = os.Stderr
	}
	_, knownRDS := rdsModules[o.RDS]
	switch {
	case o.Hosts < 2 || o.Hosts > 4:
		return o, fmt.Errorf("%d hosts: choose 2 to 4", o.Hosts)
	case o.Rails < 1 || o.Rails > len(subnets):
		return o, fmt.Errorf("%d rails: choose 1 or 2", o.Rails)
	case o.CPUs < 1 || o.CPUs > 8:
		return o, fmt.Errorf("%d CPUs: choose 1 to 8", o.CPUs)
	case !knownRDS:
		return o, fmt.Errorf("RDS transport %q: choose rdma, tcp, both or none", o.RDS)
	case o.Kernel != Kernel612 && o.Kernel != Kernel61:
		return o, fmt.Errorf("kernel %q: choose 6.12 or 6.1", o.Kernel)
	}
	return o, nil
}
