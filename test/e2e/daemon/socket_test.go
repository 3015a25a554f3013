package daemon_test

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func TestAHostFindsItselfByItsSocketFromSystemd(t *testing.T) {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	socket, address := must(listener.File()), listener.Addr().String()
	defer socket.Close()

	// Only the shell knows the process id that the sockets must be addressed to.
	cmd := exec.CommandContext(t.Context(), "sh", "-c", `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@"`, "sh",
		product.Path(t), "--web.systemd-socket", "--peer", address, "--config.file", rig.ConfigFile(t, "modules: {}"))
	cmd.ExtraFiles = []*os.File{socket}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it

	a := &daemon{process: &process{t: t}, base: "http://" + address, client: &http.Client{Timeout: rig.Patience, Transport: &http.Transport{}}}
	a.await(1, "fabric_mesh_host_listed")
	a.await(0, "fabric_mesh_peers")
}
