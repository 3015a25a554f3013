package discovery

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const groupForm = `write a list of groups, as in [{"targets": ["gpu001"], "labels": {"rack": "r1"}}]`

// maxValues bounds a list before it is decoded.
const maxValues = 1_000_000

var errTooManyValues = fmt.Errorf("the list is over the limit of %d values", maxValues)

func unknownKey(key string) error {
	return fmt.Errorf("unknown key %.64q%s: choose from targets, labels", key, spec.Suggest(key, []string{"targets", "labels"}))
}

var (
	looksLikeJSON = regexp.MustCompile(`^\s*(\[\s*[{\]"]|\[\s*$|\{)`)
	looksLikeYAML = regexp.MustCompile(`^(\s*#.*\n)*\s*(-\s|---|\[\s*\])`)
)

// parseFile goes by the content, and by the name where the content could be more than one format.
func parseFile(path string, text []byte) (l *listing, err error) {
	l = &listing{name: path}
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case ext == ".yml" || ext == ".yaml":
		err = l.readYAML(text)
	case ext == ".json" || looksLikeJSON.Match(text):
		err = l.readJSON(text)
	case looksLikeYAML.Match(text):
		err = l.readYAML(text)
	default:
		err = l.readHostfile(text)
	}
	return l, err
}

// listing collects the peers of one file or reply.
type listing struct {
	name    string
	peers   []Peer
	size    size
	counted map[hostlabels.Part]bool
}

func (l *listing) errorAt(line int, err error) error {
	return &config.LineError{File: l.name, Line: line, Err: err}
}

func (l *listing) add(hosts string, labels hostlabels.Set) error {
	targets, err := hostlist.Targets(hosts)
	if err != nil {
		return err
	}
	if len(l.peers)+len(targets) > hostlist.MaxHosts {
		return fmt.Errorf("the list is over the limit of %d hosts", hostlist.MaxHosts)
	}
	for _, target := range targets {
		target.Host = strings.Clone(target.Host) // or it would keep its whole line in memory
		l.peers = append(l.peers, Peer{target, labels})
	}
	l.size = l.size.plus(sizeOf(targets))
	return nil
}

func sizeOf(targets []spec.Target) size {
	s := size{hosts: len(targets)}
	for _, target := range targets {
		s.text += spec.Size(len(target.Host))
	}
	return s
}

func (l *listing) newLabels(labels map[string]string) (hostlabels.Set, error) {
	set, err := hostlabels.New(labels)
	if err != nil {
		return nil, err
	}
	return set, l.countLabels(set)
}

// countLabels adds each distinct set to the list's size. With YAML's aliases that can be far more than the file has.
func (l *listing) countLabels(labels hostlabels.Set) error {
	if l.counted == nil {
		l.counted = map[hostlabels.Part]bool{}
	}
	for _, part := range labels {
		if !l.counted[part] {
			l.counted[part] = true
			l.size.text += spec.Size(len(part.Value()))
		}
	}
	if !l.size.fits() {
		return errNoRoom
	}
	return nil
}
