// Package ofi runs send_lat and send_bw over libfabric's connected endpoint, as MPI and NCCL reach the fabric.
package ofi
