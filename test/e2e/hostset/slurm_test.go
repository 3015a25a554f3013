package hostset_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// slurmNetwork names three nodes on loopback. Slurm resolves nothing on a host that has no other interface.
const slurmNetwork = `ip link set lo up
ip link add v0 up type veth peer name v1
ip addr add 192.0.2.1/24 dev v0
printf '127.0.0.1 localhost %s\n127.0.1.1 n1\n127.0.1.2 n2\n127.0.1.3 n3\n' "$(hostname)" >"$0/hosts"
mount --bind "$0/hosts" /etc/hosts
# The scripts read their settings from here, because slurmd gives them no environment.
mount -t tmpfs none /etc/default
# Only slurmd itself then tells the health check where Slurm is.
mkdir -p "$0/opt/bin" "$0/opt/sbin"
cp /usr/sbin/slurmd "$0/opt/sbin"
for command in sinfo scontrol; do
	cp /usr/bin/$command "$0/opt/bin"
	mount --bind /bin/false /usr/bin/$command
done`

const slurmConf = `ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=DIR/munge.sock
SlurmUser=root
StateSaveLocation=DIR/state
SlurmdSpoolDir=DIR/spool-%n
SlurmctldPidFile=DIR/controller.pid
SlurmdPidFile=DIR/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
ReturnToService=2
Prolog=SCRIPTS/prolog
Epilog=SCRIPTS/epilog
HealthCheckProgram=SCRIPTS/healthcheck
HealthCheckInterval=5
NodeName=n[1-3] NodeAddr=127.0.0.1,127.0.0.1,127.0.0.1 NodeHostname=localhost,localhost,localhost Port=17001-17003
PartitionName=all Nodes=n[1-3] Default=YES
`

type cluster struct {
	t   *testing.T
	dir string
}

func (c cluster) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command("env", append([]string{name}, args...)...)
	cmd.Dir, cmd.Env = c.dir, []string{"SLURM_CONF=" + c.dir + "/slurm.conf", "PATH=" + c.dir + "/opt/bin:" + c.dir + "/opt/sbin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func (c cluster) run(name string, args ...string) string {
	output, _ := c.command(name, args...).CombinedOutput()
	return strings.TrimSpace(string(output))
}

func (c cluster) serve(name string, args ...string) {
	var log strings.Builder
	cmd := c.command(name, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, time.Second
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); c.t.Failed() {
			c.t.Logf("%s %v logged:\n%s", name, args, &log)
		}
	})
}

func (c cluster) awaitNodes(want string) {
	c.t.Helper()
	rig.Eventually(c.t, func() (bool, string) {
		states := c.run("sinfo", "--noheader", "--Node", "--format", "%N %t %E")
		return strings.HasPrefix(states, want), states
	})
}

func TestWithARealSlurm(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 && os.Getenv("CI") == "" {
		t.Skip("Slurm's daemons need root")
	}
	c := cluster{t, t.TempDir()}
	root, err := product.Root()
	if err != nil {
		t.Fatal(err)
	}
	program := product.Path(t)
	if !rig.Isolated(t, slurmNetwork, c.dir) {
		return
	}
	hosts := rig.Fabric(t, standin.Options{RoundTrip: 4 * time.Microsecond})
	var nodes []*standin.Host
	var daemons []*rig.Daemon
	for n := 1; n <= 3; n++ {
		h := hosts.AddHost(fmt.Sprint("n", n), rig.Rails(2)...)
		nodes = append(nodes, h)
		daemons = append(daemons, rig.Serve(t, h.Env(), h.Name(), fmt.Sprintf("127.0.1.%d:19879", n), pings, "--path.sysfs", h.Sysfs(), "--peer", "n[1-3]"))
	}
	for _, d := range daemons {
		rig.AwaitReport(t, d.URL(""), "health", rig.AllHealthy)
	}
	if err := os.Symlink(program, c.dir+"/opt/bin/fabric_exporter"); err != nil {
		t.Fatal(err)
	}
	rig.WriteFile(t, "/etc/default/fabric_exporter", "PROLOG_CHECK=yes\nPAUSE_FILE="+c.dir+"/pause\n")
	rig.WriteFile(t, c.dir+"/slurm.conf", strings.NewReplacer("DIR", c.dir, "SCRIPTS", filepath.Join(root, "packaging/slurm")).Replace(slurmConf))
	c.run("mungekey", "--create", "--keyfile", c.dir+"/key")
	c.serve("munged", "--foreground", "--force", "--key-file=key", "--socket="+c.dir+"/munge.sock", "--pid-file=munge.pid", "--seed-file=seed")
	rig.Until(t, "munged", func() bool {
		return strings.HasPrefix(c.run("munge", "--no-input", "--socket", c.dir+"/munge.sock"), "MUNGE:")
	})
	c.serve("slurmctld", "-D")
	for _, h := range nodes {
		c.serve("slurmd", "-D", "-N", h.Name())
	}
	c.awaitNodes("n1 idle none\nn2 idle none\nn3 idle none")

	job := c.run("sbatch", "--parsable", "--nodes=3", "--wrap", "touch started; sleep 60")
	t.Cleanup(func() {
		c.run("scancel", job)
		rig.Until(t, "the job to end", func() bool { return c.run("squeue", "--noheader") == "" })
	})
	rig.Until(t, "the job to start", func() bool { return c.run("ls", "started") == "started" })
	rig.Equal(t, "the story of a sound job", c.run("fabric_exporter", "explain", "--job", job), "Network: no\nDrain: none")

	nodes[1].Device("mlx5_1").Port(1).SetFaults(standin.In, standin.Faults{DropShare: 0.1})
	c.awaitNodes("n1 alloc none\nn2 drng fabric_exporter: mlx5_1/1 loses ")
	rig.Eventually(t, func() (bool, string) {
		story := c.run("fabric_exporter", "explain", "--job", job)
		return strings.HasPrefix(story, "Network: yes\nn2 mlx5_1/1  loses ") && strings.HasSuffix(story, "  drain\nDrain: n2"), story
	})
	contains(t, c.run("sinfo", "--noheader", "--Node", "--format", "%N %E"), "n1 none", "n3 none")
	contains(t, c.run("fabric_exporter", "explain", "--job", "999"), "no hosts or times for job 999")

	// The prolog fails on that node alone.
	for node, want := range map[string]string{"n1": "0", "n2": "1"} {
		contains(t, c.run("sh", "-c", `SLURM_JOB_ID=7 SLURM_JOB_NODELIST="n[1-3]" SLURMD_NODENAME=$1 $2/packaging/slurm/prolog; echo exit $?`, "-", node,
			root), "exit "+want)
	}
}
