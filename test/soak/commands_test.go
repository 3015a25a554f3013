package soak_test

import (
	"fmt"
	"net/http"
	"strings"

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
	if !answered || crashed.MatchString(output) || (answer == "fail" && !f.fabric) {
		s.t.Errorf("with the fault %q, %s exited with %d:\n%s", f.name, c.name, code, output)
	}
}

func (s *soak) awaitHealthyFleet(after string) {
	rig.Eventually(s.t, func() (bool, string) {
		status, body, err := rig.Fetch(s.watcher.url + "/api/v1/suspects")
		return status == http.StatusOK && strings.Contains(body, `"health":"healthy"`), fmt.Sprintf("after %s, fleet says: %v %s", after, err, body)
	})
}
