// Package libfabric runs timed loops over one of libfabric's connected endpoints. It opens the
// library at first use, and is empty without cgo.
package libfabric
