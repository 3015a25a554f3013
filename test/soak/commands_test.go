package soak_test

import (
	"fmt"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// command is a run of the program that exits with 0 for a pass, 1 for a fault of the fabric, and 2 if it cannot tell.
type command struct {
	name string
	run  func() (code int, output string)
}

var answers = map[int]string{0: "pass", 1: "fail", 2: "unknown"}

// runCommand wants an answer, and no blame on the fabric for trouble on a host.
func (s *soak) runCommand(c command, f fault) {
	code, output := c.run()
	answer, answered := answers[code]
	s.mu.Lock()
	s.outcomes[c.name+": "+answer]++
	s.mu.Unlock()
	if !answered || crashed.MatchString(output) || (answer == "fail" && !s.fabricBroken) {
		s.t.Errorf("with the fault %q, %s exited with %d:\n%s", f.name, c.name, code, output)
	}
}

// awaitHealthyFleet also takes ports whose losses have come in bursts, once the soak has broken the fabric. Such a fault lasts for minutes.
func (s *soak) awaitHealthyFleet(after string) {
	type suspect struct{ Bursts int }
	rig.Eventually(s.t, func() (bool, string) {
		view := rig.JSON[struct {
			Health   string
			Suspects []suspect
		}](s.t, s.watcher.url+"/api/v1/suspects")
		onlyBursts := len(view.Suspects) > 0 && !slices.Contains(view.Suspects, suspect{})
		return view.Health == "healthy" || (s.fabricBroken && onlyBursts), fmt.Sprintf("after %s, fleet says: %+v", after, view)
	})
}
