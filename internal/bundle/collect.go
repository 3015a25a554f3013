package bundle

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/version"
	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/internal/glob"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/nic"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Only the files that these patterns list are read, so that a new file with a name or a serial number in it cannot slip in.
var (
	deviceFiles = strings.Fields(`node_type node_desc node_guid sys_image_guid fw_ver board_id hca_type hw_rev parent hw_counters/*
		device/vendor device/device device/numa_node device/current_link_speed device/max_link_speed device/current_link_width device/max_link_width
		device/net/*/dev_port`)
	portFiles = strings.Fields(`state phys_state link_layer rate lid sm_lid lid_mask_count cap_mask
		gids/* gid_attrs/types/* gid_attrs/ndevs/* counters/* counters_ext/* hw_counters/*`)
	interfaceFiles = strings.Fields(`address mtu speed operstate carrier_changes bonding/mode bonding/xmit_hash_policy`)
)

// Collect describes this host. ports is what verbs shows. Nothing is read below an excluded device.
func Collect(ctx context.Context, inventory *host.Inventory, hostName string, ports []spec.Port, excluded []string) Bundle {
	var system unix.Utsname
	_ = unix.Uname(&system) // it fails only for a bad pointer
	b := Bundle{Version: Version, Exporter: version.Version, Kernel: unix.ByteSliceToString(system.Release[:]), Libraries: libraries(),
		Devices: []Device{}, Interfaces: map[string]Interface{}}
	names, _ := inventory.FS().DeviceNames()
	verbs := inventory.FS().VerbsFiles()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return glob.Any(excluded, name) }) {
		d := Device{Name: name, Files: map[string]string{}, ABI: verbs[name].ABI, Verbs: verbs[name].Name != "",
			Ports: slices.DeleteFunc(slices.Clone(ports), func(p spec.Port) bool { return p.Device != name })}
		parts, err := host.Start(inventory, host.Job{Device: name, What: "bundle"}, func(publish func(part)) { read(inventory, name, publish) }).Wait(ctx)
		d.Stuck = err != nil
		for _, p := range parts {
			maps.Copy(d.Files, p.files)
			maps.Copy(b.Interfaces, p.interfaces)
			if p.described != nil {
				d.PCIAddress, d.Driver, d.VirtualFunction = p.described.PCIAddress, p.described.Driver, p.described.VirtualFunction
			}
		}
		b.Devices = append(b.Devices, d)
	}
	return newDisguise(hostName, system).bundle(b)
}

// part is some of what is read of a device, so that a file which hangs does not take the earlier ones along.
type part struct {
	described  *host.Device
	files      map[string]string
	interfaces map[string]Interface
}

func read(inventory *host.Inventory, name string, publish func(part)) {
	fs, d := inventory.FS(), inventory.Describe(name)
	dir := filepath.Join("class/infiniband", name)
	files := fs.Texts(dir, deviceFiles)
	if fs.ManagesSwitch(name) {
		files["device/vpd"] = "SMDL=SW_MNG" // the rest has the serial number
	}
	publish(part{described: &d, files: files})
	for _, port := range d.Ports {
		patterns := make([]string, len(portFiles))
		for i, pattern := range portFiles {
			patterns[i] = fmt.Sprintf("ports/%d/%s", port.Number, pattern)
		}
		files := fs.Texts(dir, patterns)
		maps.DeleteFunc(files, func(path, text string) bool { return strings.Contains(path, "/gids/") && emptyGID.MatchString(text) })
		interfaces := map[string]Interface{}
		for queue := []string{port.Netdev.Name}; len(queue) > 0; queue = queue[1:] {
			if _, seen := interfaces[queue[0]]; !seen && queue[0] != "" {
				interfaces[queue[0]] = readInterface(inventory, queue[0])
				queue = append(queue, interfaces[queue[0]].Lower...)
			}
		}
		publish(part{files: files, interfaces: interfaces})
	}
}

var emptyGID = regexp.MustCompile(`^(0000|fe80)(:0000){7}$`)

// readInterface leaves out what the driver does not tell.
func readInterface(inventory *host.Inventory, name string) Interface {
	fs := inventory.FS()
	i := Interface{Files: fs.Texts(filepath.Join("class/net", name), interfaceFiles), Lower: fs.LowerNetdevs(name)}
	i.Driver, _ = nic.ReadDriver(name)
	stats, _ := nic.Statistics(name)
	i.Statistics = slices.Sorted(maps.Keys(stats))
	return i
}

var verbsLibrary = regexp.MustCompile(`(?m)/(libibverbs\.so\S*|lib\w+-rdmav\d+\.so|lib(mlx5|mlx4|efa|hns|mana|ionic)\.so\S*)$`)

// libraries lists those of verbs that this process has loaded.
func libraries() (names []string) {
	mapped, _ := os.ReadFile("/proc/self/maps")
	for _, match := range verbsLibrary.FindAllSubmatch(mapped, -1) {
		names = append(names, string(match[1]))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
