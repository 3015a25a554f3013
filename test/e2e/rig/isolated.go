package rig

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// outside holds, inside the namespace, the name of the one that the test came from.
const outside = "RIG_OUTER_NETWORK"

// Isolated reports whether a test is in user, mount and network namespaces of its own, where it has
// then run a script with its arguments from $0. If not, it has run the test there, and the caller returns.
func Isolated(t *testing.T, script string, args ...string) bool {
	t.Helper()
	here, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		t.Fatal(err)
	}
	if outer := os.Getenv(outside); outer != "" && outer != here {
		if output, err := exec.Command("bash", append([]string{"-ec", script}, args...)...).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=5m")
	cmd.Env = append(os.Environ(), outside+"="+here, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		GidMappingsEnableSetgroups: os.Getuid() == 0, // which Slurm needs, and only root may grant
	}
	output, err := cmd.CombinedOutput()
	if cmd.Process == nil && os.Getenv("CI") == "" {
		t.Skipf("this user may make no namespaces: %v", err)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}
