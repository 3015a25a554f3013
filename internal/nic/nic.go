// Package nic reads the statistics, the link, the module and the PFC settings of the physical interfaces under an RDMA port.
package nic

import (
	"errors"
	"fmt"
	"unsafe" //nolint:depguard // ethtool's buffers lie in a mapping

	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"
)

// Statistics returns what `ethtool -S` prints, or nothing if the driver has no
// statistics. It asks for the names each time, because they change with PFC settings.
func Statistics(netdev string) (map[string]uint64, error) {
	stats, err := statistics(netdev)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("read the ethtool statistics of %s: %w", netdev, err)
	}
	return stats, nil
}

// Driver is what `ethtool -i` prints of an interface.
type Driver struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Firmware string `json:"firmware,omitempty"`
}

// ReadDriver asks the kernel.
func ReadDriver(netdev string) (Driver, error) {
	tool, err := ethtool.NewEthtool()
	if err != nil {
		return Driver{}, err
	}
	defer tool.Close()
	info, err := tool.DriverInfo(netdev)
	return Driver{info.Driver, info.Version, info.FwVersion}, err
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
