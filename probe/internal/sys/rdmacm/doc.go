// Package rdmacm speaks to the kernel's RDMA connection manager. It needs cgo, for the kernel's structs.
//
// It does without librdmacm, which opens each device a second time and never closes it: after one
// probe, a daemon would block that device's removal for good.
package rdmacm
