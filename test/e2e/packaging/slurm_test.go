package packaging_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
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
*--nodes*) echo "${STATE:-idle} ${REASON:-none}" ;;
--noheader*) tr ',=' '\n ' <<<"$NODES" ;;
"show hostnames "*) tr , '\n' <<<"$3" ;;
*) echo "scontrol $*" >&2 ;;
esac
`

// fakeProgram answers check with a file and $VERDICT, and probe with a file for each peer.
const fakeProgram = `#!/bin/bash
[ "$1" != check ] || { echo "$*" >&2; cat "${0%/*}/check.txt"; exit "${VERDICT:-0}"; }
for peer in "${@:4}"; do cat "${0%/*}/$peer.json" 2>/dev/null; done
exit 1`

// The states and installations here are those that the test with a real Slurm cannot bring about.
func TestSlurmHealthCheck(t *testing.T) {
	var (
		slow     = spec.Fail(spec.Threshold, spec.SidePath, "")
		silent   = spec.Fail(spec.NoAnswer, spec.SidePath, "")
		peerPort = spec.Fail(spec.PortDown, spec.SidePeer, "")
		memlock  = spec.Fail(spec.Resources, spec.SideLocal, `A sentence with "success":true in it.`)
		checked  strings.Builder
	)
	faults := hostset.Outcome{Verdict: hostset.Fail, Drain: []string{"self"}, Findings: []hostset.Finding{
		{Host: "self", Device: "mlx5_0", Port: 1, Summary: "is down", Drain: true},
		{Host: "self", Device: "mlx5_1", Port: 1, Summary: "loses 2% of its pings", Drain: true},
	}}
	must(t, faults.Write(&checked, hostset.Fit))
	const drain, own = "scontrol update NodeName=self State=DRAIN Reason=fabric_exporter: ", "HEALTH_ARGS=--verify "
	for _, c := range []struct {
		name, env string
		results   []*spec.Failure // of n0, n1 and so on
		code      int
		output    []string
	}{
		{"sound", "", nil, 0, []string{"check --self --host.name=self --peers=5 self n0 n1 n2 n3\n", "!scontrol"}},
		{"settings", "HEALTH_PEERS=n[0-1] HEALTH_SAMPLE=3 CHECK_ARGS=--tls", nil, 0, []string{"--peers=3 --tls n[0-1]\n"}},
		{"the probe's credentials", "HEALTH_ARGS=--tls", []*spec.Failure{nil}, 0, []string{"--peers=5 --tls self"}},
		{"at fault", "VERDICT=1", nil, 1, []string{drain + "mlx5_0/1 is down; mlx5_1/1 loses 2% of its pings\n"}},
		{"cannot tell", "VERDICT=2", nil, 2, []string{"cannot tell", "!scontrol"}},
		{"already drained", "VERDICT=1 STATE=drained", nil, 1, []string{"!scontrol"}},
		{"invalid", "VERDICT=1 STATE=inval", nil, 1, []string{"!scontrol"}},
		{"rebooting", "VERDICT=1 STATE=reboot^", nil, 1, []string{"!scontrol"}},
		{"an operator's reason", "VERDICT=1 REASON=firmware", nil, 1, []string{"keeps its state and reason: idle firmware", "!scontrol"}},
		{"Slurm is not found", "VERDICT=1 SLURM_BIN=/nowhere SLURM_CONF=/dev/null", nil, 1, []string{"was not drained. Set SLURM_BIN"}},

		{"own probe fails", own, []*spec.Failure{slow, slow, slow, peerPort}, 1, []string{drain + "threshold to 3 of 4 peers"}},
		{"one passes", own, []*spec.Failure{slow, slow, nil, slow}, 0, []string{"!scontrol"}},
		{"too few faults", own, []*spec.Failure{slow, slow, peerPort, peerPort}, 2, []string{"only 2 of 4", "!scontrol"}},
		{"strangers", own, []*spec.Failure{silent, silent, silent, silent}, 2, []string{"!scontrol"}},
		{"not the fabric", own, []*spec.Failure{memlock, memlock, memlock, memlock}, 2, []string{"!scontrol"}},
		{"a quorum", own + "HEALTH_PEERS=self,n0,n1 HEALTH_QUORUM=2", []*spec.Failure{slow, slow, nil}, 1, []string{drain + "threshold to 2 of 2"}},
		{"a small cluster", own + "HEALTH_PEERS=self,n0,n1", []*spec.Failure{slow, slow}, 2, []string{"there are 2"}},
		{"one peer is never enough", "HEALTH_QUORUM=1", nil, 2, []string{"at least 2"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			bin, slurm := t.TempDir(), t.TempDir()
			write(t, filepath.Join(slurm, "sinfo"), fakeSlurm)
			write(t, filepath.Join(slurm, "scontrol"), fakeSlurm)
			write(t, filepath.Join(bin, "fabric_exporter"), fakeProgram)
			write(t, filepath.Join(bin, "check.txt"), checked.String())
			for i, failure := range c.results {
				peer := fmt.Sprint("n", i)
				line, err := json.Marshal(spec.Result{Target: spec.Target{Host: peer, Port: spec.DefaultPort}, Failure: failure})
				must(t, err)
				write(t, filepath.Join(bin, peer+".json"), string(line)+"\n")
			}
			output, code := try(t, `env -i PATH="$1" SLURM_BIN="$2" FABRIC_EXPORTER_SETTINGS=/dev/null SLURMD_NODENAME=self "${@:3}" \
				NODES='self=idle,n0=idle,n0=idle,n1=mix,n2=alloc,n3=idle,off1=idle~,off2=drain' packaging/slurm/healthcheck`,
				append([]string{bin, slurm}, strings.Fields(c.env)...)...)
			if code != c.code {
				t.Errorf("exit code %d, want %d: %s", code, c.code, output)
			}
			contains(t, output, c.output...)
		})
	}
}

func TestTheInitContainerStopsAPodOnlyForAFaultOfItsNode(t *testing.T) {
	var job struct {
		Spec struct {
			Template struct {
				Spec struct {
					Init []struct{ Command, Args []string } `yaml:"initContainers"`
				}
			}
		}
	}
	must(t, yaml.Unmarshal([]byte(sh(t, "cat packaging/kubernetes/job.yaml")), &job))
	bin, container := t.TempDir(), job.Spec.Template.Spec.Init[0]
	write(t, filepath.Join(bin, "fabric_exporter"), fakeProgram)
	write(t, filepath.Join(bin, "check.txt"), "")
	for verdict, want := range []int{0, 1, 0} {
		output, code := try(t, `PATH=$1:$PATH VERDICT=$2 NODE_IP=127.0.0.2 "${@:3}"`,
			slices.Concat([]string{bin, fmt.Sprint(verdict)}, container.Command, container.Args)...)
		contains(t, output, "check --self --host.name=127.0.0.2 127.0.0.2")
		if code != want {
			t.Errorf("after exit code %d of check, the container's is %d", verdict, code)
		}
	}
}
