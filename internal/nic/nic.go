// Package nic finds the physical interfaces under an RDMA port and reads their ethtool statistics.
package nic

import (
	"errors"
	"fmt"
	"slices"
	"unsafe" //nolint:depguard // ethtool's buffers lie in a mapping

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/sysfs"
)

// Physical returns the interfaces at the bottom of any VLANs and bonds under
// netdev, each once and sorted. One with nothing under it is its own.
func Physical(fs sysfs.FS, netdev string) []string {
	var bottom []string
	seen := map[string]bool{}
	for queue := []string{netdev}; len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if seen[name] {
			continue
		}
		seen[name] = true
		lower := fs.LowerNetdevs(name)
		if len(lower) == 0 {
			bottom = append(bottom, name)
		}
		queue = append(queue, lower...)
	}
	slices.Sort(bottom)
	return bottom
}

// Statistics returns what `ethtool -S` prints, or nothing if the driver has no
// statistics. It asks for the names each time, because they change with PFC settings.
func Statistics(netdev string) (map[string]uint64, error) {
	stats, err := statistics(netdev)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("read the ethtool statistics of %s: %w", netdev, err)
	}
	return stats, nil
}

func statistics(netdev string) (map[string]uint64, error) {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return nil, err
	}
	defer tool.Close()

	// These take over 1 MiB, of which a driver fills a few pages. A fresh mapping
	// costs only those pages, where the Go heap would cost all of it for each NIC.
	type buffers struct {
		values ethtool.EthtoolStats
		names  ethtool.EthtoolGStrings
	}
	memory, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(buffers{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	defer unix.Munmap(memory) //nolint:errcheck // It fails only for memory that is not mapped.
	b := (*buffers)(unsafe.Pointer(unsafe.SliceData(memory)))
	return tool.StatsWithBuffer(netdev, &b.names, &b.values)
}
