package rig

import "testing"

// Equal fails the test, and lets it go on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Within fails the test, and lets it go on, unless got lies from low to high.
func Within(t testing.TB, what string, got, low, high float64) {
	t.Helper()
	if !(got >= low && got <= high) {
		t.Errorf("%s is %g, want %g to %g", what, got, low, high)
	}
}
