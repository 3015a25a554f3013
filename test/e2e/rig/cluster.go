package rig

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/product"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// Cluster is real daemons on the stand-in device. Host N is named gpu00N, and listens on a loopback address that ends in N.
type Cluster struct {
	t       testing.TB
	fabric  *standin.Fabric
	network string
}

// NewCluster returns one that has no host yet.
func NewCluster(t testing.TB) Cluster {
	return NewClusterOn(t, standin.Options{RoundTrip: 4 * time.Microsecond})
}

// NewClusterOn is [NewCluster] for a fabric of another latency or rate.
func NewClusterOn(t testing.TB, options standin.Options) Cluster {
	return Cluster{t, Fabric(t, options), fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))}
}

// Address is where host n listens. The port is under those that the kernel hands out, and not the
// default, which a daemon of this machine may hold.
func (c Cluster) Address(n int) string { return fmt.Sprint(c.network, n, ":19878") }

// Member says how a host of a Cluster is started.
type Member struct {
	N int
	// Listed makes the hosts from 1 to that number its peers.
	Listed  int
	Devices []standin.Device
	Config  string
	Args    []string
	// Program is another build. The default is this one.
	Program string
}

// Node is a running host of a Cluster.
type Node struct {
	*Daemon
	Host *standin.Host

	cluster Cluster
	member  Member
}

// Rails returns that many RoCE adapters.
func Rails(n int) []standin.Device {
	devices := make([]standin.Device, n)
	for i := range devices {
		devices[i] = standin.MLX5RoCE()
	}
	return devices
}

// Start adds a host, and runs its daemon.
func (c Cluster) Start(m Member) *Node {
	c.t.Helper()
	n := c.Add(m)
	n.Restart()
	return n
}

// Add adds a host whose daemon is yet to be started, by Restart.
func (c Cluster) Add(m Member) *Node {
	return &Node{Host: c.fabric.AddHost(fmt.Sprintf("gpu%03d", m.N), m.Devices...), cluster: c, member: m}
}

// Launch runs a command on the host, with the daemon's configuration.
func (n *Node) Launch(args ...string) *Process {
	n.cluster.t.Helper()
	return Launch(n.cluster.t, n.Host.Env(), append(args, "--config.file", n.Config)...)
}

// Restart kills the daemon, if it runs, and starts another.
func (n *Node) Restart() {
	c, m := n.cluster, n.member
	c.t.Helper()
	if n.Daemon != nil {
		n.Kill()
	}
	args := append([]string{"--path.sysfs", n.Host.Sysfs()}, m.Args...)
	for peer := range m.Listed {
		args = append(args, "--peer", c.Address(peer+1))
	}
	if m.Program == "" {
		m.Program = product.Path(c.t)
	}
	n.Daemon = ServeProgram(c.t, m.Program, n.Host.Env(), n.Host.Name(), c.Address(m.N), m.Config, args...)
}
