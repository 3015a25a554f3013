//go:build !cgo

package umad

import "fmt"

type handle struct{}

func open(string, int) (handle, error) {
	return handle{}, fmt.Errorf("%w: this program was built without cgo", ErrNoLibrary)
}

// Close has nothing to free.
func (handle) Close() {}

func (handle) exchange(class, uint16, *datagram) ([]byte, error) { return nil, ErrNoLibrary }
