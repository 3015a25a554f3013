// Package short decides what "go test -short" leaves out: the tests that need a program outside Go and
// the build's packages, and those that take more than about a second.
package short

import (
	"flag"
	"fmt"
	"testing"
)

// Reason says why a test is left out.
type Reason string

// The reasons.
const (
	Slow         Reason = "it takes seconds"
	NeedsProgram Reason = "it needs a program that the build does not"
)

// Skip skips a test under -short.
func Skip(t testing.TB, why Reason) {
	t.Helper()
	if testing.Short() {
		t.Skip("left out by -short: " + why)
	}
}

// SkipsPackage is for TestMain, which returns at once if it reports true.
func SkipsPackage() bool {
	flag.Parse()
	if testing.Short() {
		fmt.Println("this package's tests are left out by -short")
	}
	return testing.Short()
}

// Main is all of TestMain, for a package whose tests are all left out.
func Main(m *testing.M) {
	if !SkipsPackage() {
		m.Run()
	}
}
