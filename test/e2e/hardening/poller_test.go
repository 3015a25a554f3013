package hardening_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

// Each event on a descriptor in the runtime's poller wakes one of its threads, beside the loop that is being timed.
func TestASleepingLoopsChannelIsNotInTheRuntimesPoller(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	a, b := serve(t, h[0], roomy), serve(t, h[1], roomy)
	polled := func(query string) (count int) {
		var replied <-chan string
		step{name: "ready", method: http.MethodPut, replied: true}.strike(t, b.Address, func(relay string) {
			replied = fetchLater(probeURL(a, relay, query))
		}, func() { count = polledChannels(t, b.Process) })
		<-replied // only the open session matters
		awaitValue(t, b, 0, sessions)
		return count
	}
	rig.Equal(t, "the polled channels of a timed loop", polled("test=send_lat&iterations=3&events=true"), 0)
	rig.Equal(t, "the polled channels of a ping, which waits in Go", polled("test=ping&iterations=1"), 1)
}

// polledChannels counts the Unix sockets, which the stand-in's channels are, in the epoll sets of p.
func polledChannels(t *testing.T, p *rig.Process) (count int) {
	proc := fmt.Sprint("/proc/", p.PID())
	sockets, err := os.ReadFile(proc + "/net/unix")
	must(t, err)
	descriptors, err := filepath.Glob(proc + "/fdinfo/*")
	must(t, err)
	for _, path := range descriptors {
		info, _ := os.ReadFile(path) // it may have been closed
		for _, watched := range regexp.MustCompile(`tfd:\s+(\d+)`).FindAllStringSubmatch(string(info), -1) {
			link, _ := os.Readlink(proc + "/fd/" + watched[1])
			if inode, ok := strings.CutPrefix(strings.TrimSuffix(link, "]"), "socket:["); ok && regexp.MustCompile(`\s`+inode+`\s`).Match(sockets) {
				count++
			}
		}
	}
	return count
}
