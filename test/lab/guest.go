package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
)

// The ports of each guest that this machine can reach, on a network of their own that no fault touches.
const (
	ExporterPort = 19879
	SecondPort   = 9100
)

// subnets are the rails' /24 networks, from the ranges kept for documentation.
var subnets = [...][3]byte{{192, 0, 2}, {198, 51, 100}}

// Guest is one host of the lab.
type Guest struct {
	lab   *Lab
	index int

	qemu     *os.Process
	off      chan struct{} // closed when QEMU has ended
	monitor  net.Conn
	agent    *agentClient
	forwards map[int]string

	tables  atomic.Uint64 // numbers the nftables tables
	shaping []shaping     // of each rail
}

func name(index int) string { return string(rune('a' + index)) }

func address(index, rail int) netip.Addr {
	subnet := subnets[rail]
	return netip.AddrFrom4([4]byte{subnet[0], subnet[1], subnet[2], byte(index + 1)})
}

// Name returns the host name, "a" to "d". In every guest it resolves to the address on rail 0.
func (g *Guest) Name() string { return name(g.index) }

// Addr returns the guest's address on rail 0 (192.0.2.N) or rail 1 (198.51.100.N). Only guests can reach it.
func (g *Guest) Addr(rail int) netip.Addr { return address(g.index, rail) }

// URL returns where this machine reaches the guest's ExporterPort, as http://127.0.0.1:PORT.
func (g *Guest) URL() string { return "http://" + g.forwards[ExporterPort] }

// SecondURL returns where this machine reaches the guest's SecondPort.
func (g *Guest) SecondURL() string { return "http://" + g.forwards[SecondPort] }

func (g *Guest) consolePath() string { return filepath.Join(g.lab.dir, g.Name()+".console") }

// Console returns what the guest's kernel and QEMU have printed.
func (g *Guest) Console() string {
	console, err := os.ReadFile(g.consolePath())
	if err != nil {
		return err.Error()
	}
	return string(console)
}

// PowerOff cuts the guest's power, for good. Its commands end with ErrOff.
func (g *Guest) PowerOff() {
	_ = g.qemu.Kill() // it may be off already
	<-g.off
}

// Run runs a script as root with bash -e, and returns its standard output and error, interleaved.
// An exit code other than 0 gives an *ExitError. When the context ends first, the script and its children are killed.
func (g *Guest) Run(ctx context.Context, script string) (string, error) {
	p, err := g.Start(ctx, script)
	if err != nil {
		return "", err
	}
	err = p.Wait(ctx)
	if ctx.Err() != nil {
		_ = p.sendSignal(syscall.SIGKILL) // fails only when the guest is off
	}
	return p.Output(), err
}

// Put copies a file into the guest's /usr/local/bin, as an executable of the same name.
func (g *Guest) Put(ctx context.Context, file string) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return g.WriteFile(ctx, "/usr/local/bin/"+filepath.Base(file), data, 0o755)
}

// WriteFile replaces a regular file in the guest in one step, and makes its folders.
func (g *Guest) WriteFile(ctx context.Context, path string, data []byte, mode fs.FileMode) error {
	upload, err := os.CreateTemp(g.lab.SharedDir(), "upload-")
	if err != nil {
		return err
	}
	defer os.Remove(upload.Name())
	_, err = upload.Write(data)
	if err := errors.Join(err, upload.Close()); err != nil {
		return err
	}
	base := filepath.Base(upload.Name())
	staged := Quote(filepath.Join(filepath.Dir(path), "."+base))
	_, err = g.Run(ctx, fmt.Sprintf("install -D -m %o /lab/%s %s; mv -fT %[3]s %s", mode.Perm(), base, staged, Quote(path)))
	return err
}

// Quote makes text one word of a script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
