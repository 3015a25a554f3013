// Package lab boots a small RDMA fabric: Linux guests under QEMU, joined by Soft-RoCE, with RDS.
//
// A guest sees this machine's files under a writable overlay, so it has every program that is
// installed here. It caches them: give it a file that changes after boot with Put or WriteFile.
//
// Everything returns errors, for plain programs. New and the Must methods serve tests.
// All methods may be called concurrently.
package lab

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// bootTimeout is some ten times what the slowest boot takes on an idle machine.
const bootTimeout = 8 * time.Minute

//go:embed boot/guest.sh
var guestScript []byte

// Lab is a set of running guests.
type Lab struct {
	opts     Options
	lock     *os.File
	dir      string
	switches []*ethernetSwitch
	guests   []*Guest

	closeOnce sync.Once
	closeErr  error
}

// Start boots a lab and returns when every guest takes commands. The context bounds only the start.
// One lab runs at a time on a machine, so Start first waits for any other, even one of this process.
// The guests die with this process, however it ends.
func Start(ctx context.Context, opts Options) (*Lab, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, fmt.Errorf("lab: %w", err)
	}
	l := &Lab{opts: opts}
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("lab: %w", err), l.Close())
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context) error {
	if err := checkMachine(); err != nil {
		return err
	}
	agent, err := product.Build(ctx, product.Options{Package: "./test/lab/internal/agent", NoCgo: true})
	if err != nil {
		return err
	}
	kernel, err := cachedKernel(ctx, l.opts.Kernel, l.opts.Log)
	if err != nil {
		return err
	}
	if l.lock, err = lockFile(ctx, lockPath(), l.opts.Log); err != nil {
		return err
	}
	if l.dir, err = newRunDir(); err != nil {
		return err
	}
	if err := l.fillSharedDir(agent); err != nil {
		return err
	}
	for range l.opts.Rails {
		s, err := newSwitch(l.opts.Hosts)
		if err != nil {
			return err
		}
		l.switches = append(l.switches, s)
	}
	for index := range l.opts.Hosts {
		g := &Guest{lab: l, index: index, shaping: make([]shaping, l.opts.Rails)}
		if err := g.launch(kernel); err != nil {
			return fmt.Errorf("launch guest %s: %w", g.Name(), err)
		}
		l.guests = append(l.guests, g)
	}
	fmt.Fprintf(l.opts.Log, "lab: booting %d guests on Linux %s\n", l.opts.Hosts, l.opts.Kernel)
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	return l.Each(ctx, func(ctx context.Context, g *Guest) error { return g.awaitBoot(ctx) })
}

func (l *Lab) fillSharedDir(agentPath string) error {
	agent, err := os.ReadFile(agentPath)
	if err != nil {
		return err
	}
	hosts := []byte("127.0.0.1 localhost\n::1 localhost\n")
	for index := range l.opts.Hosts {
		hosts = fmt.Appendf(hosts, "%s %s\n", address(index, 0), name(index))
	}
	dir := l.SharedDir()
	return errors.Join(
		os.Mkdir(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "agent"), agent, 0o755),
		os.WriteFile(filepath.Join(dir, "guest.sh"), guestScript, 0o644),
		os.WriteFile(filepath.Join(dir, "hosts"), hosts, 0o644),
	)
}

// Close powers every guest off, removes the lab's files and lets the next lab start. Closing twice is safe.
func (l *Lab) Close() error {
	l.closeOnce.Do(func() {
		for _, g := range l.guests {
			g.PowerOff()
		}
		for _, s := range l.switches {
			s.close()
		}
		if l.dir != "" {
			l.closeErr = os.RemoveAll(l.dir)
		}
		if l.lock != nil {
			l.closeErr = errors.Join(l.closeErr, l.lock.Close())
		}
	})
	return l.closeErr
}

// Guests returns the guests in order of name.
func (l *Lab) Guests() []*Guest { return append([]*Guest(nil), l.guests...) }

// Guest returns the guest with a name from "a" to "d", or nil if the lab has no such guest.
func (l *Lab) Guest(name string) *Guest {
	for _, g := range l.guests {
		if g.Name() == name {
			return g
		}
	}
	return nil
}

// Rails returns the number of rails.
func (l *Lab) Rails() int { return l.opts.Rails }

// SharedDir returns a folder that every guest has as /lab, writable and uncached. Close removes it.
func (l *Lab) SharedDir() string { return filepath.Join(l.dir, "shared") }

// Each calls do for all guests at once. The first error cancels the others, and is returned.
func (l *Lab) Each(ctx context.Context, do func(context.Context, *Guest) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, g := range l.guests {
		group.Go(func() error { return do(ctx, g) })
	}
	return group.Wait()
}

// Put copies a file into /usr/local/bin of every guest.
func (l *Lab) Put(ctx context.Context, file string) error {
	return l.Each(ctx, func(ctx context.Context, g *Guest) error { return g.Put(ctx, file) })
}
