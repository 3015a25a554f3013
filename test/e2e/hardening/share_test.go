package hardening_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// serveUnder starts a daemon after some shell commands.
func serveUnder(t *testing.T, limits string) *rig.Daemon {
	t.Helper()
	script := file(t, fmt.Sprintf("#!/bin/sh -e\n%s\nexec '%s' \"$@\"\n", limits, product.Path(t)))
	// A copy by another process, because a file that this one has just written may still be open in a child.
	must(t, exec.Command("install", script, script+".sh").Run())
	return rig.ServeProgram(t, script+".sh", nil, "a", "", roomy)
}

// connect opens a connection from a loopback address, and sends some text.
func connect(t *testing.T, from string, to *rig.Daemon, text string) net.Conn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", to.Address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, _ = io.WriteString(conn, text) // the daemon may have closed it already
	return conn
}

func TestOneClientsConnectionsLockNobodyOut(t *testing.T) {
	t.Parallel()
	const files = 256
	for name, text := range map[string]string{
		"silent":      "",
		"idle":        "GET /-/ready HTTP/1.1\r\nHost: a\r\n\r\n",
		"half a body": "PUT /peer/v1/sessions/x HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{",
	} {
		t.Run(name, func(t *testing.T) {
			d := serveUnder(t, fmt.Sprint("ulimit -n ", files))
			bystander := connect(t, "127.0.0.1", d, "GET /-/ready HTTP/1.1\r\nHost: a\r\n\r\n")
			for range 2 * files {
				connect(t, "127.0.0.2", d, text)
			}
			rig.Within(t, "the descriptors", rig.Scrape(t, d.URL("/metrics")).Sum("process_open_fds"), 1, files/2)
			pass(t, d, d.Address, "transport=tcp")
			fmt.Fprint(bystander, "GET /-/healthy HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
			reply, _ := io.ReadAll(bystander)
			rig.Equal(t, "whether another client's idle connection stayed", strings.Contains(string(reply), "Healthy"), true)
			rig.Equal(t, "whether descriptors ran out", strings.Contains(d.Output(), "too many open files"), false)
			rig.Equal(t, "the warnings that name the client", strings.Count(d.Output(), "client=127.0.0.2"), 1)
		})
	}
}

func TestOneCallerLeavesPollersAndMemoryToTheOthers(t *testing.T) {
	t.Parallel()
	h := hosts(t, 2)
	for limit, query := range map[string]string{"max_pollers": "test=send_lat", "max_memory": "test=read_lat&size=64KiB"} {
		b := serve(t, h[1], "limits: {max_pollers: 2, max_memory: 512KiB, bandwidth_duty: 1, pause_file: ''}")
		body, refusal := recordPut(t, h[0], b, query+"&timeout=30s"), ""
		for n := 0; n < 16 && !strings.Contains(refusal, string(spec.Busy)); n++ {
			reply, err := io.ReadAll(connect(t, "127.0.0.2", b, fmt.Sprintf("%s /peer/v1/sessions/%d HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s", http.MethodPut, n, len(body), body)))
			must(t, err)
			refusal = string(reply)
		}
		rig.Equal(t, "whether the share ended it, in "+refusal,
			strings.Contains(refusal, "Each caller may use") && strings.Contains(refusal, "limits."+limit), true)
		result(t, command(t, h[0].Env(), roomy, b.Address, query+"&iterations=3&timeout=20s")).Passed(t)
		if limit == "max_memory" {
			b = serve(t, h[1], "limits: {max_memory: 1MiB, pause_file: ''}")
			result(t, command(t, h[0].Env(), roomy, b.Address, "test=read_lat&size=900KiB&iterations=3&timeout=20s")).Passed(t)
		}
		b.Kill()
	}
}
