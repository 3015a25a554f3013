package doctor

import (
	"cmp"
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/cables"
	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/netif"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// system is what is asked of the kernel and the libraries, beside the agent.
type system struct {
	sys, proc, dev string
	// providers is the folder of libibverbs's driver files.
	providers string

	loadLibrary func(probe.Library) error
	// provided lists the devices that libibverbs has a provider for.
	provided   func() []string
	access     func(path string) error
	memlock    func() (bytes uint64, exempt bool)
	hasAddress func(netdev string) bool
	pfc        func(netdev string) (nic.PFC, error)
	ethernet   func(netdev string) cables.Ethernet
	rdsTables  func() (*rdsinfo.Snapshot, error)
	report     func(ctx context.Context, cfg *config.Config, tls bool, target spec.Target) (fabric.Report, error)
}

func thisSystem(sys string) system {
	return system{
		sys: cmp.Or(sys, "/sys"), proc: "/proc", dev: "/dev", providers: host.ProviderFolder,
		loadLibrary: probe.Library.Load, provided: probe.VerbsDevices, memlock: memlock, hasAddress: hasAddress, pfc: nic.ReadPFC,
		ethernet: cables.ReadEthernet, report: cli.FetchReport,
		// The kernel applies a cgroup's device rules here too.
		access: func(path string) error {
			return unix.Faccessat(unix.AT_FDCWD, path, unix.R_OK|unix.W_OK, unix.AT_EACCESS)
		},
		rdsTables: func() (*rdsinfo.Snapshot, error) { return rdsinfo.Host{Sysfs: sys}.Read() },
	}
}

// memlock also tells whether the process may lock more. CAP_IPC_LOCK counts only in the first user namespace.
func memlock() (bytes uint64, exempt bool) {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // it fails only for an unknown resource
	var caps [2]unix.CapUserData
	capable := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &caps[0]) == nil &&
		caps[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
	users := strings.Fields(readText("/proc/self/uid_map"))
	return limit.Cur, capable && (len(users) == 0 || slices.Equal(users, []string{"0", "0", "4294967295"}))
}

// hasAddress reports whether someone has given the interface an address, which it keeps while it is down.
func hasAddress(name string) bool {
	netdev, err := net.InterfaceByName(name)
	if err != nil {
		return false
	}
	all, _ := netif.Addresses()
	return slices.ContainsFunc(all, func(a netif.Address) bool { return a.Interface == netdev.Index && a.Addr().IsGlobalUnicast() })
}

// ownNetwork reports whether the process is outside the host's first network namespace, which
// alone has the settings that hold for all of them.
func (s system) ownNetwork() bool {
	return exists(s.proc, "sys/net/core") && !exists(s.proc, "sys/net/core/netdev_max_backlog")
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

// readText is empty for a file that cannot be read.
func readText(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}
