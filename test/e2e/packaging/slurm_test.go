package packaging_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestSlurmPause(t *testing.T) {
	dir := t.TempDir()
	pause := filepath.Join(dir, "run", "pause")
	settings := write(t, filepath.Join(dir, "settings"), "PAUSE_FILE="+pause)
	step := func(script, job string, paused bool) {
		t.Helper()
		output := sh(t, `umask 077; env -i FABRIC_EXPORTER_SETTINGS="$1" SLURM_JOB_ID="$3" "packaging/slurm/$2"`, settings, script, job)
		if _, err := os.Stat(pause); (err == nil) != paused || output != "" {
			t.Fatalf("after the %s of job %s, want paused to be %v: %v %s", script, job, paused, err, output)
		}
	}

	step("epilog", "9", false)
	step("prolog", "1", true)
	contains(t, sh(t, `stat -c %a "$1"`, filepath.Dir(pause)), "755")
	step("prolog", "2", true)
	step("epilog", "1", true)
	step("epilog", "2", false)

	// An operator's pause stays, whether it was set during a job or before one.
	step("prolog", "3", true)
	write(t, pause, "maintenance\n")
	step("epilog", "3", true)
	write(t, pause, "")
	step("prolog", "4", true)
	step("epilog", "4", true)

	write(t, settings, "PAUSE_FILE="+pause+"/under/a/file")
	contains(t, sh(t, `FABRIC_EXPORTER_SETTINGS=$1 SLURM_JOB_ID=5 packaging/slurm/prolog`, settings), "mkdir")
}

// fakeSlurm is sinfo and scontrol in one. It knows the nodes in $NODES, and writes each update to standard error.
const fakeSlurm = `#!/bin/bash
case "$*" in
*--nodes*) echo "${STATE:-idle}" ;;
--noheader*) tr ',=' '\n ' <<<"$NODES" ;;
"show hostnames "*) tr , '\n' <<<"$3" ;;
*) echo "scontrol $*" >&2 ;;
esac
`

func TestSlurmHealthCheck(t *testing.T) {
	var (
		silent   = spec.Fail(spec.NoAnswer, spec.SidePath, "")
		ownPort  = spec.Fail(spec.PortDown, spec.SideLocal, "")
		peerPort = spec.Fail(spec.PortDown, spec.SidePeer, "")
		stopped  = spec.Fail(spec.AgentUnreachable, spec.SidePeer, "")
		memlock  = spec.Fail(spec.Resources, spec.SideLocal, `A sentence with "success":true in it.`)
	)
	const drain = "scontrol update NodeName=self State=DRAIN Reason=fabric_exporter: "
	for _, c := range []struct {
		name, env string
		results   []*spec.Failure // of n0, n1 and so on
		code      int
		output    []string
	}{
		{"all silent", "", []*spec.Failure{silent, silent, silent, silent}, 1, []string{drain + "no_answer to 4 of 4 peers", "!probed self", "!probed off"}},
		{"own port", "", []*spec.Failure{ownPort, stopped, ownPort, silent}, 1, []string{drain + "no_answer,port_down to 3 of 4 peers"}},
		{"one passes", "", []*spec.Failure{silent, silent, nil, silent}, 0, []string{"!scontrol"}},
		{"too few faults", "", []*spec.Failure{silent, silent, stopped, stopped}, 2, []string{"only 2 of 4", "!scontrol"}},
		{"the peers' ports", "", []*spec.Failure{peerPort, peerPort, peerPort, silent}, 2, []string{"!scontrol"}},
		{"not the fabric", "", []*spec.Failure{memlock, memlock, memlock, memlock}, 2, []string{"!scontrol"}},
		{"no results", "", nil, 2, []string{"!scontrol"}},
		{"already drained", "STATE=drained", []*spec.Failure{silent, silent, silent}, 1, []string{"!scontrol"}},
		{"listed peers", "HEALTH_PEERS=self,n0,n1 HEALTH_QUORUM=2", []*spec.Failure{silent, silent, nil}, 1, []string{drain + "no_answer to 2 of 2"}},
		{"a sample", "HEALTH_SAMPLE=3", []*spec.Failure{silent, silent, silent, silent}, 1, []string{"3 of 3"}},
		{"small cluster", "HEALTH_PEERS=self,n0,n1", []*spec.Failure{silent, silent}, 2, []string{"found 2", "!probed"}},
		{"one peer is never enough", "HEALTH_QUORUM=1", []*spec.Failure{silent}, 2, []string{"at least 2", "!probed"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			bin := t.TempDir()
			write(t, filepath.Join(bin, "sinfo"), fakeSlurm)
			write(t, filepath.Join(bin, "scontrol"), fakeSlurm)
			write(t, filepath.Join(bin, "fabric_exporter"), `#!/bin/bash
				for peer in "${@:3}"; do echo "probed $peer" >&2; cat "${0%/*}/$peer.json" 2>/dev/null; done; exit 1`)
			for i, failure := range c.results {
				peer := fmt.Sprint("n", i)
				line, err := json.Marshal(spec.Result{Target: spec.Target{Host: peer, Port: spec.DefaultPort}, Failure: failure})
				must(t, err)
				write(t, filepath.Join(bin, peer+".json"), string(line)+"\n")
			}
			output, code := try(t, `env -i PATH="$1" FABRIC_EXPORTER_SETTINGS=/dev/null SLURMD_NODENAME=self "${@:2}" \
				NODES='self=idle,n0=idle,n0=idle,n1=mix,n2=alloc,n3=idle,off1=idle~,off2=drain' packaging/slurm/healthcheck`,
				append([]string{bin}, strings.Fields(c.env)...)...)
			if code != c.code {
				t.Errorf("exit code %d, want %d: %s", code, c.code, output)
			}
			contains(t, output, c.output...)
		})
	}
}
