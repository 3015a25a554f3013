package config

import (
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	promconfig "github.com/prometheus/common/config"
	"go.yaml.in/yaml/v3"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var (
	// plainName is for the names of rails and modules, which become label values and URL parameters.
	plainName   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$`)
	railDevice  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}(/[1-9][0-9]{0,2})?$`)
	portPattern = regexp.MustCompile(`^[1-9*?\[][0-9*?\[\]^-]*$`)
)

const plainNameRule = "a name has up to 64 letters, digits and _ . -"

// parseSubnet takes an address as the subnet that holds it alone.
func parseSubnet(text string) (netip.Prefix, error) {
	subnet, err := netip.ParsePrefix(text)
	if addr, errAddr := netip.ParseAddr(text); errAddr == nil {
		subnet, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return subnet, fmt.Errorf("%q is neither an address nor a subnet such as 10.20.0.0/16", text)
	}
	if addr := subnet.Addr(); addr.Is4In6() && subnet.Bits() >= 96 {
		subnet = netip.PrefixFrom(addr.Unmap(), subnet.Bits()-96)
	}
	return subnet.Masked(), nil
}

func parseDevicePattern(text string) (string, error) {
	device, port, hasPort := strings.Cut(text, "/")
	_, errDevice := path.Match(device, "")
	_, errPort := path.Match(port, "")
	if errDevice != nil || device == "" || strings.ContainsAny(device, ", ") || (hasPort && (errPort != nil || !portPattern.MatchString(port))) {
		return "", fmt.Errorf("%q is not one device's name, a port such as mlx5_0/2, or a pattern such as mlx5_bond_*", text)
	}
	return text, nil
}

func parseRailDevice(text string) (string, error) {
	if !railDevice.MatchString(text) {
		return "", fmt.Errorf("%q is neither a device nor device/port, such as mlx5_0/1", text)
	}
	return text, nil
}

// parseRange reads first-last, or one number.
func parseRange(text string, low, high int) (first, last int, ok bool) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, errFirst := integer(low, high)(strings.TrimSpace(from))
	last, errLast := integer(first, high)(strings.TrimSpace(to))
	return first, last, errFirst == nil && errLast == nil
}

func parsePortRange(text string) (spec.PortRange, error) {
	if text == "" {
		return spec.PortRange{}, nil
	}
	first, last, ok := parseRange(text, 1, 65535)
	if !ok {
		return spec.PortRange{}, fmt.Errorf("%q is not a range of ports from 1 to 65535, such as 19880-19911", text)
	}
	return spec.PortRange{First: uint16(first), Last: uint16(last)}, nil
}

func readRails(v value, rails *[]spec.Rail) error {
	const most = 256
	return v.entries(func(name string, v value) error {
		if !plainName.MatchString(name) {
			return v.errorf(plainNameRule)
		}
		if len(*rails) == most {
			return v.errorf("there may be at most %d rails", most)
		}
		rail := spec.Rail{Name: name}
		if err := v.fields(fields{"devices": list(&rail.Devices, parseRailDevice), "subnets": list(&rail.Subnets, parseSubnet)}); err != nil {
			return err
		}
		if len(rail.Devices)+len(rail.Subnets) == 0 {
			return v.errorf("a rail needs devices or subnets")
		}
		for _, other := range *rails {
			if shared := overlap(rail, other); shared != "" {
				return v.errorf("%s is also in rail %s, and a port is on one rail", shared, other.Name)
			}
		}
		*rails = append(*rails, rail)
		return nil
	})
}

func overlap(a, b spec.Rail) string {
	for _, device := range a.Devices {
		if slices.ContainsFunc(b.Devices, func(other string) bool {
			return device == other || strings.HasPrefix(device, other+"/") || strings.HasPrefix(other, device+"/")
		}) {
			return device
		}
	}
	for _, subnet := range a.Subnets {
		if slices.ContainsFunc(b.Subnets, subnet.Overlaps) {
			return subnet.String()
		}
	}
	return ""
}

func readLimits(v value, l *spec.Limits, dir string) error {
	return v.fields(fields{
		"max_duration":    scalar(&l.MaxDuration, atLeast(spec.ParseDuration, spec.DefaultDuration)),
		"bandwidth_duty":  scalar(&l.BandwidthDuty, spec.ParseShare),
		"bandwidth_burst": scalar(&l.BandwidthBurst, spec.ParseDuration),
		"max_port_load":   scalar(&l.MaxPortLoad, spec.ParseShare),
		"max_sessions":    scalar(&l.MaxSessions, integer(1, 65536)),
		"max_pollers":     scalar(&l.MaxPollers, integer(1, 1024)),
		"cpus":            func(v value) error { return readCPUs(v, &l.CPUs) },
		"max_memory":      scalar(&l.MaxMemory, atLeast(spec.ParseSize, 4*spec.KiB)),
		"pause_file":      scalar(&l.PauseFile, func(text string) (string, error) { return promconfig.JoinDir(dir, text), nil }),
	})
}

func readPaths(v value, t *spec.Tracing) error {
	const shortest, longest = 10 * time.Millisecond, 10 * time.Second
	if !v.absent() && v.node.Kind != yaml.MappingNode {
		return v.errorf("expected keys, as in paths: {trace: true}")
	}
	return v.fields(fields{
		"trace": scalar(&t.Trace, spec.ParseBool),
		"interval": scalar(&t.Interval, func(text string) (time.Duration, error) {
			interval, err := spec.ParseDuration(text)
			if err == nil && (interval < shortest || interval > longest) {
				err = fmt.Errorf("%s is not from %s to %s", interval, shortest, longest)
			}
			return interval, err
		}),
	})
}

func atLeast[T time.Duration | spec.Size](parse func(string) (T, error), least T) func(string) (T, error) {
	return func(text string) (T, error) {
		parsed, err := parse(text)
		if err == nil && parsed < least {
			err = fmt.Errorf("%v is too little for any probe: give at least %v", parsed, least)
		}
		return parsed, err
	}
}

// readCPUs takes the kernel's list form, 0-3,8, or a YAML list of such.
func readCPUs(v value, cpus *[]int) error {
	var listed [1024]bool
	err := v.items(scalar(new(string), func(text string) (string, error) {
		for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
			first, last, ok := parseRange(field, 0, len(listed)-1)
			if !ok {
				return "", fmt.Errorf("%q is not a list of cores from 0 to %d, such as 0-3,8", text, len(listed)-1)
			}
			for cpu := first; cpu <= last; cpu++ {
				listed[cpu] = true
			}
		}
		return text, nil
	}))
	for cpu, ok := range listed {
		if ok {
			*cpus = append(*cpus, cpu)
		}
	}
	return err
}
