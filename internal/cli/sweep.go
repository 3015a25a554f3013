package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	fullSweep  = "2..8MiB"
	largestMTU = 4 * spec.KiB
)

// step is one resolved probe, to run against every target.
type step struct {
	spec spec.Spec
	// inRange marks a size that a range ran into, and that is dropped where the transport stops short
	// of it. A size that was asked for by itself is refused instead.
	inRange bool
}

func (c *Command) steps(asked, defaults spec.Spec) ([]step, error) {
	list, flag := c.sizes, "--sizes"
	_, sized := c.values["size"]
	switch {
	case c.allSizes && c.sizes != "":
		return nil, errors.New("choose one of --all and --sizes")
	case c.allSizes:
		list, flag = fullSweep, "--all"
	case c.sizes == "":
		s, err := asked.Resolve(defaults)
		return []step{{spec: s}}, asFlag(err)
	}
	if sized {
		return nil, fmt.Errorf("choose one of --size and %s", flag)
	}
	sizes, err := parseSizes(list)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	var steps []step
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[size] && size > largestSize(steps[0].spec) {
			continue
		}
		asked.Size = spec.Some(size)
		s, err := asked.Resolve(defaults)
		if e, ok := errors.AsType[*spec.OptionError](err); ok && e.Option == "size" {
			return nil, fmt.Errorf("%s: %s", flag, e.Problem)
		} else if err != nil {
			return nil, asFlag(err)
		}
		steps = append(steps, step{spec: s, inRange: sizes[size]})
	}
	return steps, nil
}

// largestSize is as far as a transport can go on any path.
func largestSize(s spec.Spec) spec.Size {
	switch s.Transport {
	case spec.UD:
		return s.MTU.Or(largestMTU)
	case spec.RDSSocket:
		return spec.MiB
	}
	return spec.GiB
}

// parseSizes reads 8,1KiB..1MiB. It tells of each size whether a range ran into it, which is never
// so for the smallest.
func parseSizes(list string) (map[spec.Size]bool, error) {
	sizes := map[spec.Size]bool{}
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "..")
		if !isRange {
			to = from
		}
		first, err := parseSize(from)
		if err != nil {
			return nil, err
		}
		last, err := parseSize(to)
		if err != nil {
			return nil, err
		}
		if last < first {
			return nil, fmt.Errorf("%q runs backwards: write %s..%s", item, last, first)
		}
		sizes[first] = false
		for size := first; size < last; {
			size = min(size*2, last)
			if _, named := sizes[size]; !named {
				sizes[size] = true
			}
		}
	}
	return sizes, nil
}

func parseSize(text string) (spec.Size, error) {
	s, err := spec.Parse(spec.Values{"size": text})
	if e, ok := errors.AsType[*spec.OptionError](err); ok {
		return 0, errors.New(e.Problem)
	}
	return s.Size.Value, err
}
