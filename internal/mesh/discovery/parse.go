package discovery

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
)

// Labels end up on series, so they are bounded.
const (
	maxLabels      = 128
	maxLabelLength = 4096
)

var (
	looksLikeJSON = regexp.MustCompile(`^\s*(\[\s*[{\]"]|\[\s*$|\{)`)
	looksLikeYAML = regexp.MustCompile(`^(\s*#.*\n)*\s*(-\s|---|\[\s*\])`)
)

// parseFile goes by the content, and by the name where the content could be more than one format.
func parseFile(path string, data []byte) ([]Peer, error) {
	data, err := decodeText(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	l := &listing{name: path}
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case ext == ".yml" || ext == ".yaml":
		err = l.readYAML(data)
	case ext == ".json" || looksLikeJSON.Match(data):
		err = l.readJSON(data)
	case looksLikeYAML.Match(data):
		err = l.readYAML(data)
	default:
		err = l.readHostfile(data)
	}
	return l.peers, err
}

// decodeText takes off a byte-order mark, follows it if it says UTF-16, and ends lines with \n.
func decodeText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if bytes.ContainsRune(data, '\r') {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return data, err
}

// listing collects the peers of one file or reply.
type listing struct {
	name   string
	peers  []Peer
	shared map[string]map[string]string // the hosts of a rack need only one copy of its labels
}

func (l *listing) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", l.name, line, err)
}

func (l *listing) add(hosts string, labels map[string]string) error {
	targets, err := hostlist.Targets(hosts)
	if err != nil {
		return err
	}
	if len(l.peers)+len(targets) > hostlist.MaxHosts {
		return fmt.Errorf("the list is over the limit of %d hosts", hostlist.MaxHosts)
	}
	for _, target := range targets {
		l.peers = append(l.peers, Peer{target, labels})
	}
	return nil
}

// share checks labels, and returns them or an equal map that is already in use.
func (l *listing) share(labels map[string]string) (map[string]string, error) {
	if len(labels) == 0 {
		return nil, nil
	}
	if len(labels) > maxLabels {
		return nil, fmt.Errorf("a host may have at most %d labels", maxLabels)
	}
	var key []byte
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		labels[name] = strings.TrimSpace(labels[name])
		if name == "" || len(name)+len(labels[name]) > maxLabelLength {
			return nil, fmt.Errorf("label %.40q needs a name, and with its value at most %d bytes", name, maxLabelLength)
		}
		key = strconv.AppendQuote(strconv.AppendQuote(key, name), labels[name])
	}
	if same, ok := l.shared[string(key)]; ok {
		return same, nil
	}
	if l.shared == nil {
		l.shared = map[string]map[string]string{}
	}
	l.shared[string(key)] = labels
	return labels, nil
}

var (
	spacedEquals = regexp.MustCompile(`\s*=\s*`)
	// MPICH writes host:4 for four processes. An exporter needs no root, so its port is not below 1024.
	processCount = regexp.MustCompile(`^([^:]+):(\d{1,3}|10[01]\d|102[0-3])$`)
	// mpiKeys are the settings of Open MPI's and MPICH's hostfiles, which say nothing about the fabric.
	mpiKeys = []string{"slots", "max_slots", "max-slots", "slots_max", "slots-max", "cpu", "count", "port", "user", "username", "ifhn", "binding"}
)

// readHostfile reads a host or range on each line, followed by any key=value.
func (l *listing) readHostfile(data []byte) error {
	number := 0
	for line := range strings.Lines(string(data)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if err := l.readHostLine(strings.Fields(spacedEquals.ReplaceAllString(line, "="))); err != nil {
			return l.errorAt(number, err)
		}
	}
	return nil
}

func (l *listing) readHostLine(words []string) error {
	if len(words) == 0 {
		return nil
	}
	labels := map[string]string{}
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok {
			return fmt.Errorf("%.64q follows the host: write one host or range on each line, and after it only key=value", word)
		}
		if key = strings.ToLower(key); !slices.Contains(mpiKeys, key) {
			labels[key] = strings.Trim(value, `"'`)
		}
	}
	labels, err := l.share(labels)
	if err != nil {
		return err
	}
	host := words[0][strings.LastIndexByte(words[0], '@')+1:]
	if strings.Contains(host, "=") {
		return errors.New("the line must start with a host")
	}
	return l.add(processCount.ReplaceAllString(host, "$1"), labels)
}
