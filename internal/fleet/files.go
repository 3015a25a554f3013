package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/atomicfile"
	"github.com/fabric-exporter/fabric_exporter/internal/cablemap"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric/paths"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh/discovery"
	"github.com/fabric-exporter/fabric_exporter/internal/phrase"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
)

// site is what the files tell. It is never changed.
type site struct {
	*subnet.Index
	routers cablemap.Routers
}

// Name is part of [links.Site]. RFC 5837 may give a port's address where a router answers from its loopback's.
func (s site) Name(h paths.Hop) string {
	for _, address := range []string{h.Node(), h.Port()} {
		if name := s.routers[address].Switch; name != "" {
			return name
		}
	}
	return s.Index.Name(h)
}

// files keeps the site up to date. A file that cannot be read leaves what it last told.
type files struct {
	routerPaths, subnetPaths []string
	site                     site

	routersStamp, subnetsStamp string
	subnets                    map[string][]subnet.Subnet // by file
	routersErr, subnetsErr     error
	// stale has a sentence for each subnet whose tables are out of date.
	stale []string
}

// refresh reports whether the site has changed.
func (f *files) refresh(now time.Time) (changed bool) {
	if is := atomicfile.Stamp(f.routerPaths); is != f.routersStamp {
		f.routersStamp, changed = is, true
		f.readRouters()
	}
	reindex := f.site.Index == nil
	if is := atomicfile.Stamp(f.subnetPaths); is != f.subnetsStamp {
		f.subnetsStamp, reindex = is, true
		f.readSubnets()
	}
	var all []subnet.Subnet
	var stale []string
	for _, path := range f.subnetPaths {
		for _, s := range f.subnets[path] {
			all = append(all, s)
			if s.Stale(now) {
				stale = append(stale, fmt.Sprintf(`%s is out of date: the subnet of %s was last read at %s UTC, so its paths are not known. Run "fabric_exporter inventory --subnet" more often.`,
					path, s.Via, s.Time.UTC().Format(time.DateTime)))
			}
		}
	}
	if reindex || !slices.Equal(stale, f.stale) {
		f.site.Index, f.stale, changed = subnet.NewIndex(all, now), stale, true
	}
	return changed
}

func (f *files) readRouters() {
	routers := cablemap.Routers{}
	for _, path := range f.routerPaths {
		f.routersErr = routers.Read(path)
		if f.routersErr != nil {
			return
		}
	}
	f.site.routers = routers
}

// readSubnets takes it as usual that there is no file in the default place: only InfiniBand has one.
func (f *files) readSubnets() {
	if f.subnets == nil {
		f.subnets = map[string][]subnet.Subnet{}
	}
	f.subnetsErr = nil
	for _, path := range f.subnetPaths {
		file, err := subnet.Read(path)
		switch {
		case err == nil:
			f.subnets[path] = file.Subnets
		case path != subnet.DefaultFile || !errors.Is(err, fs.ErrNotExist):
			f.subnetsErr = errors.Join(f.subnetsErr, err)
		}
	}
}

// problems says what keeps the list or the files from being used.
func problems(list discovery.List, f *files) []string {
	found := slices.Clone(f.stale)
	for _, source := range list.Sources {
		if source.Err != nil {
			found = append(found, fmt.Sprintf("A source of hosts cannot be read, so its last list of %s stays in use: %v.",
				phrase.Count(source.Targets, "host"), source.Err))
		}
	}
	if f.routersErr != nil {
		found = append(found, fmt.Sprintf("The earlier router names stay in use: %v.", f.routersErr))
	}
	if f.subnetsErr != nil {
		found = append(found, fmt.Sprintf("A subnet file cannot be read: %v.", f.subnetsErr))
	}
	return found
}

func (f *Fleet) logProblems(before, now *View) {
	for _, problem := range now.Problems {
		if before == nil || !slices.Contains(before.Problems, problem) {
			f.Logger.Warn(problem)
		}
	}
	if before == nil || before.Count(Reporting) != now.Count(Reporting) {
		f.Logger.Info("Gathered the reports", slog.Int("reporting", now.Count(Reporting)), slog.Int("listed", len(now.Hosts)))
	}
}
