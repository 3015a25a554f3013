package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// The descriptors that QEMU inherits. Further rails follow the first.
const (
	agentFD = 3 + iota
	monitorFD
	firstRailFD
)

// launch starts the guest's QEMU.
func (g *Guest) launch(kernel string) error {
	if err := g.writeSettings(kernel); err != nil {
		return err
	}
	console, err := os.OpenFile(g.consolePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	agent, agentPlug, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer agentPlug.Close()
	monitor, monitorPlug, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return errors.Join(err, agent.Close())
	}
	defer monitorPlug.Close()

	cmd := exec.Command("qemu-system-x86_64", g.qemuArgs(kernel)...)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.ExtraFiles = []*os.File{agentPlug, monitorPlug}
	for _, s := range g.lab.switches {
		cmd.ExtraFiles = append(cmd.ExtraFiles, s.ports[g.index].plug)
	}
	ended, err := startTied(cmd)
	if err != nil {
		return errors.Join(err, agent.Close(), monitor.Close())
	}
	g.qemu, g.monitor, g.agent, g.off = cmd.Process, monitor, newAgentClient(agent), make(chan struct{})
	go func() {
		<-ended
		monitor.Close()
		agent.Close()
		<-g.agent.gone
		close(g.off)
	}()
	return nil
}

// writeSettings writes the variables that boot/guest.sh reads.
func (g *Guest) writeSettings(kernel string) error {
	opts := g.lab.opts
	var addresses []string
	for rail := range opts.Rails {
		addresses = append(addresses, g.Addr(rail).String())
	}
	settings := fmt.Appendf(nil, "kernel=%s\naddresses=%s\nrds_modules=%s\nsystemd=%t\n",
		Quote(kernel), Quote(strings.Join(addresses, " ")), Quote(rdsModules[opts.RDS]), opts.Systemd)
	return os.WriteFile(filepath.Join(g.lab.SharedDir(), g.Name()+".env"), settings, 0o644)
}

func (g *Guest) qemuArgs(kernel string) []string {
	escape := strings.NewReplacer(",", ",,").Replace
	var args []string
	if hasKVM() {
		args = append(args, "-accel", "kvm")
	}
	args = append(args,
		// cx16: QEMU 7.2 can leave garbage in the flags when the kernel's allocator retries a cmpxchg16b,
		// and the guest dies of a double fault. String copies (erms) and five-level paging (la57) are only slow.
		"-accel", "tcg", "-cpu", "max,cx16=off,erms=off,la57=off", "-smp", strconv.Itoa(g.lab.opts.CPUs), "-m", "2048",
		"-nodefaults", "-no-user-config", "-no-reboot", "-display", "none",
		"-kernel", filepath.Join(kernel, "vmlinuz"), "-initrd", filepath.Join(kernel, "initrd"),
		// no_timer_check: on a busy machine the boot's test of the timer fails, and the kernel panics.
		// norandmaps: QEMU translates a library again for each address that it is loaded at, which doubles a command's time.
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check norandmaps init_on_alloc=0 cryptomgr.notests net.ifnames=0 fstab=no lab_name="+g.Name(),
		"-chardev", "file,id=console,append=on,path="+escape(g.consolePath()), "-serial", "chardev:console",
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD), "-mon", "monitor,mode=control",
		"-chardev", fmt.Sprintf("socket,id=agent,fd=%d", agentFD),
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		"-virtfs", "local,mount_tag=lab,security_model=none,path="+escape(g.lab.SharedDir()),
	)
	for rail := range g.lab.opts.Rails {
		args = append(args,
			"-netdev", fmt.Sprintf("dgram,id=rail%d,local.type=fd,local.str=%d", rail, firstRailFD+rail),
			"-device", fmt.Sprintf("virtio-net-pci,netdev=rail%d,romfile=,mac=52:54:00:00:%02x:%02x", rail, rail, g.index+1))
	}
	// Port 0 lets the kernel pick a free port, which the monitor then tells.
	admin := "user,id=admin,restrict=on,ipv6=off"
	for _, port := range []int{ExporterPort, SecondPort} {
		admin += fmt.Sprintf(",hostfwd=tcp:127.0.0.1:0-:%d", port)
	}
	return append(args, "-netdev", admin, "-device", "virtio-net-pci,netdev=admin,romfile=")
}

func (g *Guest) awaitBoot(ctx context.Context) error {
	if err := g.boot(ctx); err != nil {
		console := g.Console()
		return fmt.Errorf("boot guest %s: %w\n%s", g.Name(), err, console[max(0, len(console)-4000):])
	}
	return nil
}

func (g *Guest) boot(ctx context.Context) (err error) {
	select {
	case <-g.agent.ready:
	case <-g.off:
		return ErrOff
	case <-ctx.Done():
		return ctx.Err()
	}
	defer context.AfterFunc(ctx, func() { g.monitor.Close() })()
	if g.forwards, err = forwardedPorts(g.monitor); err != nil {
		return fmt.Errorf("ask QEMU for its forwarded ports: %w", err)
	}
	if g.lab.opts.Systemd {
		// "degraded" is no failure of the lab: the machine's own units may not suit a guest.
		_, err = g.Run(ctx, `until [ -S /run/systemd/private ]; do sleep 0.5; done
			state=$(systemctl is-system-running --wait) || [ "$state" = degraded ]`)
	}
	return err
}

var forwardLine = regexp.MustCompile(`HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)\s+\S+\s+(\d+)`)

// forwardedPorts maps each of the guest's forwarded ports to its address on this machine.
func forwardedPorts(monitor net.Conn) (map[int]string, error) {
	const request = `{"execute":"qmp_capabilities"}
		{"execute":"human-monitor-command","arguments":{"command-line":"info usernet"},"id":"ports"}`
	if _, err := fmt.Fprintln(monitor, request); err != nil {
		return nil, err
	}
	var reply struct {
		ID     string
		Return json.RawMessage
	}
	for replies := json.NewDecoder(monitor); reply.ID != "ports"; {
		if err := replies.Decode(&reply); err != nil {
			return nil, err
		}
	}
	forwards := map[int]string{}
	for _, match := range forwardLine.FindAllStringSubmatch(string(reply.Return), -1) {
		port, _ := strconv.Atoi(match[2])
		forwards[port] = "127.0.0.1:" + match[1]
	}
	if forwards[ExporterPort] == "" || forwards[SecondPort] == "" {
		return nil, fmt.Errorf("unexpected reply %s", reply.Return)
	}
	return forwards, nil
}
