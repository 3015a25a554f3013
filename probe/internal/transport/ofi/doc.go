// Package ofi runs send_lat and send_bw over libfabric's endpoints, connected or not, as MPI and NCCL reach the fabric.
//
// libfabric is loaded only in a helper: this same program, started when needed and ended soon after.
// Its verbs provider opens every RDMA device that it sees through librdmacm, which closes none until the process
// ends, and the kernel holds a device's removal up for that long.
package ofi

import (
	"context"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Transport must be closed, which ends its helper.
type Transport interface {
	session.Transport
	Close()
}

// Host is what the transport asks of the machine.
type Host interface {
	// Exclusions returns the patterns of exclude_devices.
	Exclusions() []string
	// Ports and PortsChanged tell when a device has gone.
	Ports(ctx context.Context) ([]spec.Port, error)
	PortsChanged() <-chan struct{}
	// Follow has a process watched for starvation until stop is called.
	Follow(pid int) (stop func())
}
