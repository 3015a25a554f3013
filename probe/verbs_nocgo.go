//go:build !cgo

package probe

import (
	"errors"
	"fmt"
)

func loadLibrary(Library) error {
	return fmt.Errorf("%w in a build without cgo", errors.ErrUnsupported)
}

func verbsDevices() []string { return nil }

// addVerbs adds nothing without cgo, so that verbs probes say "unsupported".
func (a *Agent) addVerbs() {}
