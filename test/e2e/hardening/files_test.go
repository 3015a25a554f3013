package hardening_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
)

func TestAPeerThatIsListedManyTimesIsOnePeer(t *testing.T) {
	t.Parallel()
	hostfile := file(t, "\ufeff# as MPI has it\r\nLocalHost slots=2\r\n\r\nlocalhost  \r\nlocalhost:19879\r\n127.0.0.9\r\n")
	d := rig.Serve(t, nil, "a", "", fmt.Sprintf("peers: {static: [localhost, LOCALHOST], files: %q}\nmodules: {idle: {}}", hostfile), "--peer", "localhost")
	var list string
	rig.Eventually(t, func() (bool, string) {
		_, list, _ = rig.Fetch(d.URL("/sd"))
		return strings.Contains(list, "127.0.0.9"), list
	})
	rig.Equal(t, "the entries for localhost in "+list, strings.Count(strings.ToLower(list), `"localhost:19879"`), 1)
}
