//go:build cgo

package device

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/ibverbs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func gone(id spec.PortID) *spec.Failure {
	return spec.Fail(spec.NoDevice, spec.SideLocal, "Port %s is not there: its device has failed, was removed or is excluded.", id).
		WithFix("Look at the kernel's log.")
}

// trouble says why a device that is there is not open. It is called with the lock held.
func (a *adapter) trouble() *spec.Failure {
	switch {
	case a == nil || a.open():
	case errors.Is(a.err, unix.EACCES) || errors.Is(a.err, unix.EPERM):
		return spec.Fail(spec.NoDevice, spec.SideLocal, "This user may not open %s (%v).", a.Name, a.err).
			WithFix("Give it read and write access to /dev/infiniband/uverbs*.")
	case errors.Is(a.err, unix.EMFILE) || errors.Is(a.err, unix.ENOMEM):
		return spec.Fail(spec.Resources, spec.SideLocal, "%s cannot be opened (%v).", a.Name, a.err).
			WithFix("Raise the limits on open files and locked memory.")
	case a.err != nil:
		return spec.Fail(spec.NoDevice, spec.SideLocal, "%s cannot be opened (%v).", a.Name, a.err).
			WithFix("Run \"fabric_exporter doctor\".")
	case a.life.Err() == nil:
		return stillOpening(a.Name)
	}
	return nil
}

func stillOpening(what string) *spec.Failure {
	return spec.Fail(spec.Resources, spec.SideLocal, "Opening %s has not finished in time. Try again, and if it happens again, look at the kernel's log.", what)
}

// warnOfUnlisted logs once why libibverbs leaves a device out. One whose file is not in /dev, as in a container, is not meant for this process.
func (m *Manager) warnOfUnlisted(listed []ibverbs.Device) {
	m.mu.Lock()
	known, exclude := m.unlisted, m.exclude
	m.mu.Unlock()
	var unlisted []string
	for name, file := range m.host.FS().VerbsFiles() {
		isListed := slices.ContainsFunc(listed, func(d ibverbs.Device) bool { return d.Name == name })
		withheld := file.InDev && unix.Access(filepath.Join(deviceFiles, file.Name), unix.F_OK) != nil
		if !isListed && !withheld && !glob.Any(exclude, name) {
			unlisted = append(unlisted, name)
		}
	}
	slices.Sort(unlisted)
	if slices.Equal(unlisted, known) {
		return
	}
	var first *spec.Failure
	for _, name := range unlisted {
		d, _ := m.host.Device(m.life, name) // one that is stuck is explained without its driver
		d.Name = name
		problem, fix := m.host.ExplainUnlisted(d, host.ProviderFolder)
		first = cmp.Or(first, spec.Fail(spec.NoDevice, spec.SideLocal, "%s", problem).WithFix("%s", fix))
		if !slices.Contains(known, name) {
			m.logger.Warn("A device cannot be used", "device", name, "problem", problem, "fix", fix)
		}
	}
	m.update(func() { m.unlisted, m.whyUnlisted = unlisted, first })
}

// whyNoPorts is called with the lock held.
func (m *Manager) whyNoPorts() *spec.Failure {
	if errors.Is(m.listErr, ibverbs.ErrNoLibrary) {
		return spec.Fail(spec.Unsupported, spec.SideLocal, "%v.", m.listErr).
			WithFix("Install libibverbs1 and ibverbs-providers (Debian, Ubuntu) or libibverbs (RHEL).")
	}
	for _, name := range slices.Sorted(maps.Keys(m.adapters)) {
		if failure := m.adapters[name].trouble(); failure != nil {
			return failure
		}
	}
	names, _ := m.host.FS().DeviceNames()
	unusable := slices.DeleteFunc(names, func(name string) bool { return m.excluded(name) || slices.Contains(m.listed, name) })
	switch {
	case m.whyUnlisted != nil:
		return m.whyUnlisted
	case len(unusable) > 0 && len(m.listed) == 0:
		return spec.Fail(spec.NoDevice, spec.SideLocal, "The kernel has %s, but libibverbs lists no device.", strings.Join(unusable, ", ")).
			WithFix("Install its providers (ibverbs-providers), load ib_uverbs, and in a container pass /dev/infiniband in.")
	case len(m.exclude) > 0:
		return spec.Fail(spec.NoDevice, spec.SideLocal, "There is no RDMA device outside exclude_devices.")
	}
	return spec.Fail(spec.NoDevice, spec.SideLocal, "There is no RDMA device.").
		WithFix("Load the adapter's driver, or probe over tcp.")
}

// Explain gives its reason to an error from building or connecting verbs objects on a port.
// memory is what they register in all.
func Explain(err error, port spec.PortID, memory spec.Size) error {
	is := func(errnos ...unix.Errno) bool {
		return slices.ContainsFunc(errnos, func(errno unix.Errno) bool { return errors.Is(err, errno) })
	}
	switch _, explained := errors.AsType[*spec.Failure](err); {
	case err == nil || explained:
		return err
	case is(unix.ENOMEM, unix.EAGAIN):
		return spec.Fail(spec.Resources, spec.SideLocal, "%s: %v. The test locks %d bytes besides its queues, and the memlock limit is %s.",
			port, err, int64(memory), memlockLimit()).
			WithFix("Raise it (ulimit -l, or LimitMEMLOCK in the unit), or lower size or depth.")
	case is(unix.ENETUNREACH, unix.EHOSTUNREACH, unix.ENETDOWN, unix.ENXIO, unix.ENODATA):
		return spec.Fail(spec.NoPath, spec.SidePath, "%s has no route to the other end's GID (%v).", port, err).
			WithFix("Check the routes of its interface, and that the two ports are on one rail.")
	case is(unix.ETIMEDOUT):
		return spec.Fail(spec.NoPath, spec.SidePath, "%s found no MAC address for the other end's GID (%v).", port, err).
			WithFix("Check that the two ports can ping each other.")
	case is(unix.EOPNOTSUPP, unix.ENOSYS, unix.EINVAL, unix.EPROTONOSUPPORT):
		return spec.Fail(spec.Unsupported, spec.SideLocal, "%s refuses the test (%v). Its adapter lacks this transport or one of the options.", port, err)
	case is(unix.ENODEV, unix.EIO):
		return spec.Fail(spec.NoDevice, spec.SideLocal, "%s has failed or was removed (%v).", port, err).
			WithFix("Look at the kernel's log.")
	}
	return err
}

func memlockLimit() string {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit); err != nil || limit.Cur == unix.RLIM_INFINITY {
		return "unlimited"
	}
	return spec.Size(limit.Cur).String()
}
