package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
	"github.com/fabric-exporter/fabric_exporter/internal/sys/umad"
	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// DefaultQueryRate is the queries a second with which a subnet is read.
const DefaultQueryRate = 200

// TakeSubnets reads each InfiniBand subnet that the host has an active port on. One that cannot be read
// stays as it was in earlier, until that expires. It also returns how many it has read, which may be some despite an error.
func (t *Taker) TakeSubnets(ctx context.Context, earlier subnet.File) (subnet.File, int, error) {
	pace := rate.NewLimiter(rate.Limit(t.QueryRate), tableCost)
	names, _ := t.host.FS().DeviceNames() // a host without RDMA has none
	var subnets []subnet.Subnet
	var problems []error
	for _, name := range names {
		for _, port := range t.host.Describe(name).Ports {
			guid, _ := t.host.FS().InfiniBandAddress(name, port.Number)
			if port.LinkLayer != sysfs.InfiniBand || port.State != sysfs.StateActive || hasHost(subnets, guid) {
				continue
			}
			r := subnetReader{administrator: administrator{pace: pace, lid: t.host.FS().ManagerLID(name, port.Number)}}
			r.Via = spec.PortID{Device: name, Number: port.Number}
			r.Time = time.Now().UTC().Truncate(time.Millisecond)
			if err := r.read(ctx); err != nil {
				problems = append(problems, fmt.Errorf("the subnet of %s cannot be read: %w", r.Via, err))
				continue
			}
			r.Expires = time.Now().UTC().Truncate(time.Millisecond).Add(t.MaxAge)
			r.compare(earlier)
			subnets, problems = append(subnets, r.Subnet), append(problems, r.problems()...)
		}
	}
	if len(subnets)+len(problems) == 0 {
		problems = append(problems, errors.New(
			"this host has no active InfiniBand port. On RoCE, set paths: {trace: true} in the daemons' configuration instead"))
	}
	read := len(subnets)
	for _, old := range earlier.Subnets {
		if !slices.ContainsFunc(subnets, func(s subnet.Subnet) bool { return sameSubnet(s, old) }) && !old.Stale(time.Now()) {
			subnets = append(subnets, old)
		}
	}
	return subnet.New(subnets), read, errors.Join(problems...)
}

func hasHost(subnets []subnet.Subnet, guid string) bool {
	for _, s := range subnets {
		for _, sw := range s.Switches {
			if slices.ContainsFunc(sw.Hosts, func(h subnet.HostLink) bool { return h.GUID == guid && h.LID != 0 }) {
				return true
			}
		}
	}
	return false
}

func sameSubnet(a, b subnet.Subnet) bool {
	return a.Via == b.Via || len(a.Switches) > 0 && slices.ContainsFunc(b.Switches, func(sw subnet.Switch) bool { return sw.GUID == a.Switches[0].GUID })
}

// subnetReader is one reading under way.
type subnetReader struct {
	subnet.Subnet
	administrator
	// noTable and noCounters name the switches for which those could not be read.
	noTable, noCounters []string
}

func (r *subnetReader) read(ctx context.Context) (err error) {
	r.port, err = umad.Open(r.Via.Device, r.Via.Number)
	switch {
	case errors.Is(err, umad.ErrNoLibrary):
		return fmt.Errorf("%w. Run `apt install libibumad3` or `dnf install libibumad`", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w. Run this as root", err)
	case err != nil:
		return fmt.Errorf("%w. Run `modprobe ib_umad`. A container needs /dev/infiniband/umad*", err)
	}
	defer r.port.Close()
	r.Switches, err = r.readCables(ctx, r.Time)
	if err != nil {
		return fmt.Errorf("%w. See whether `saquery LinkRecord` works: the subnet manager may answer only hosts that it trusts", err)
	}
	// The tables come first, so that they are close in time.
	const mostFailures = 3
	for i := range r.Switches {
		if sw := &r.Switches[i]; len(r.noTable) >= mostFailures || r.readTable(ctx, sw) != nil {
			r.noTable = append(r.noTable, cmp.Or(sw.Name, sw.GUID))
		}
	}
	for i := range r.Switches {
		if sw := &r.Switches[i]; r.readCounters(ctx, sw) != nil {
			r.noCounters = append(r.noCounters, cmp.Or(sw.Name, sw.GUID))
		}
	}
	return ctx.Err()
}

// readCounters gives up on a switch at its first silence.
func (r *subnetReader) readCounters(ctx context.Context, sw *subnet.Switch) error {
	for i := range sw.Links {
		if err := r.pace.Wait(ctx); err != nil {
			return err
		}
		counters, err := r.port.Counters(sw.LID, sw.Links[i].Port)
		if err != nil {
			return err
		}
		sw.Links[i].Errors = switchErrors(counters)
		maps.DeleteFunc(sw.Links[i].Errors, func(_ fabric.ErrorCounter, n float64) bool { return n == 0 })
	}
	return nil
}

func (r *subnetReader) problems() (problems []error) {
	if len(r.noTable) > 0 {
		problems = append(problems, fmt.Errorf("the subnet manager did not give the forwarding tables of %d of %d switches, %s first. "+
			"Paths through them are not known",
			len(r.noTable), len(r.Switches), r.noTable[0]))
	}
	if len(r.noCounters) > 0 {
		problems = append(problems, fmt.Errorf("%d of %d switches did not give their error counters, %s first. See what `perfquery` says of it",
			len(r.noCounters), len(r.Switches), r.noCounters[0]))
	}
	return problems
}

// compare works out how much the counters have risen, and keeps the place of each host whose link has gone down.
func (r *subnetReader) compare(earlier subnet.File) {
	before, linked := map[string]subnet.Switch{}, map[string]bool{}
	for _, s := range earlier.Subnets {
		for _, sw := range s.Switches {
			if s.Stale(r.Time) {
				sw.Links = nil // a rise over so long says nothing about now
			}
			before[sw.GUID] = sw
		}
	}
	for _, sw := range r.Switches {
		for _, h := range sw.Hosts {
			linked[h.GUID] = true
		}
	}
	for i := range r.Switches {
		sw := &r.Switches[i]
		for _, old := range before[sw.GUID].Links {
			if n := slices.IndexFunc(sw.Links, func(l subnet.Link) bool { return l.Port == old.Port }); n >= 0 && old.Errors != nil {
				sw.Links[n].Rise = rise(old.Errors, sw.Links[n].Errors)
			}
		}
		for _, old := range before[sw.GUID].Hosts {
			if !linked[old.GUID] && r.Time.Sub(old.Seen) < missed {
				old.LID = 0
				sw.Hosts = append(sw.Hosts, old)
			}
		}
	}
}

// rise leaves out a counter that has been reset.
func rise(before, after fabric.Errors) fabric.Errors {
	risen := fabric.Errors{}
	for counter, n := range after {
		if n > before[counter] {
			risen[counter] = n - before[counter]
		}
	}
	return risen
}
