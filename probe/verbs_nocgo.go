//go:build !cgo

package probe

// addVerbs adds nothing without cgo, so that verbs probes say "unsupported".
func (a *Agent) addVerbs() {}
