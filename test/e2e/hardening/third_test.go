package hardening_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

func addressOf(h *standin.Host) netip.Addr { return h.Port().Settings().GIDs[3].Address.Addr().Unmap() }

// The caller's offer names a third host's port, and the token comes from its own. On a connected
// queue pair a completion does not show that.
func TestACallerCannotAimAResponderAtAThirdHost(t *testing.T) {
	t.Parallel()
	deaf := filepath.Join(t.TempDir(), "deaf")
	if output, err := exec.Command("gcc", "-Wall", "-Wextra", "-Werror", "-O1", "-o", deaf, "testdata/deaf.c", "-libverbs").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, query := range []string{"test=send_bw&bidirectional=true", "test=send_lat"} {
		t.Run(query, func(t *testing.T) { aimAtAThird(t, deaf, query+"&transport=uc&size=4096&events=true&timeout=30s") })
	}
}

func aimAtAThird(t *testing.T, deaf, query string) {
	const controlMessage, mostChallenges, token = 24, 128, 12345
	h := hosts(t, 3)
	b := serve(t, h[1], roomy)
	honest := recordPut(t, h[0], b, query)

	caller := exec.CommandContext(t.Context(), deaf)
	caller.Env, caller.Stderr = h[0].PreloadEnv(), os.Stderr
	tell, err := caller.StdinPipe()
	must(t, err)
	told, err := caller.StdoutPipe()
	must(t, err)
	must(t, caller.Start())
	var number int
	_, err = fmt.Fscan(told, &number)
	must(t, err)

	offer := bytes.ReplaceAll(honest, []byte(addressOf(h[0]).String()), []byte(addressOf(h[2]).String()))
	offer = regexp.MustCompile(`"qps":\[\d+]`).ReplaceAll(offer, fmt.Appendf(nil, `"qps":[%d]`, number))
	offer = regexp.MustCompile(`"token":"\d+"`).ReplaceAll(offer, fmt.Appendf(nil, `"token":"%d"`, token))
	rig.Equal(t, "the status of the offer", call(t, http.MethodPut, b.URL("/peer/v1/sessions/x"), offer), http.StatusOK)
	fmt.Fprintf(tell, "%d %d ::ffff:%s\n", h[1].Records().QPs[1].Number, token, addressOf(h[1]))
	must(t, caller.Wait())
	call(t, http.MethodDelete, b.URL("/peer/v1/sessions/x"), nil)

	qp := h[1].Records().QPs[1]
	posts := qp.Stats.Posts[standin.Send]
	rig.Equal(t, "where the responder sends", qp.Path.DGID.Unmap(), addressOf(h[2]))
	rig.Within(t, "the challenges", float64(posts), 1, mostChallenges)
	rig.Equal(t, "the bytes posted beside control messages", qp.Stats.Bytes-int64(posts*controlMessage), 0)
}
