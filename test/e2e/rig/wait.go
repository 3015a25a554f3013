// Package rig holds what black-box tests of the program share: running it, reading its metrics and results, and waiting for them.
package rig

import (
	"testing"
	"time"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 90 * time.Second

// Eventually waits until done. When that takes too long, the test ends with the text that done last returned.
func Eventually(t testing.TB, done func() (ok bool, state string)) {
	t.Helper()
	for deadline, pause := time.Now().Add(Patience), 20*time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		ok, state := done()
		if ok {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still waiting after %s: %s", Patience, state)
		}
		time.Sleep(pause)
	}
}

// Until is [Eventually] for a condition that has no state to show.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	Eventually(t, func() (bool, string) { return done(), what })
}
