//go:build cgo

package ofi

import (
	"sync"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/transporttest"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// The sizes lie either side of what is injected.
func TestATagGoesWithEachMessage(t *testing.T) {
	const tagBytes = 8
	for _, size := range []spec.Size{8, 1000} {
		plain, tagged := onTheWire(t, size, false), onTheWire(t, size, true)
		if want := [2]int{plain[0] + tagBytes, plain[1] + tagBytes}; tagged != want {
			t.Errorf("a tagged message of %s takes %v bytes out and back, want %v", size, tagged, want)
		}
	}
}

// onTheWire returns the commonest length of what passes out, and back, during round trips.
func onTheWire(t *testing.T, size spec.Size, tagged bool) [2]int {
	t.Helper()
	job := transporttest.Job(suite(tagged).Base, 50)
	job.Spec.Test, job.Spec.Size = spec.SendLat, spec.Some(size)
	var mu sync.Mutex
	var usual [2]int
	tap := func(direction int) transporttest.Meddler {
		seen := map[int]int{}
		return func(piece []byte, _ int) bool {
			mu.Lock()
			defer mu.Unlock()
			if seen[len(piece)]++; seen[len(piece)] > seen[usual[direction]] {
				usual[direction] = len(piece)
			}
			return true
		}
	}
	p := transporttest.Open(t, direct(), job, job)
	_, err := p.Run(t.Context(), transporttest.Relay(t, p.Listens, tap(0), tap(1)))
	transporttest.Must(t, err)
	_, err = p.Finish()
	transporttest.Must(t, err)
	mu.Lock()
	defer mu.Unlock()
	return usual
}
