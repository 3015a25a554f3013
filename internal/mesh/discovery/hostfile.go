package discovery

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/hostlabels"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
)

var (
	// MPICH writes host:4 for four processes. An exporter needs no root, so its port is not below 1024.
	processCount = regexp.MustCompile(`^([^:]+):(\d{1,3}|10[01]\d|102[0-3])$`)
	// mpiKeys are the settings of Open MPI's and MPICH's hostfiles, which say nothing about the fabric.
	mpiKeys = []string{"slots", "max_slots", "max-slots", "slots_max", "slots-max", "cpu", "count", "port", "user", "username", "ifhn", "binding"}
)

// readHostfile reads hosts or ranges on each line, followed by any key=value.
func (l *listing) readHostfile(data []byte) error {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		line, _, _ = bytes.Cut(line, []byte("#"))
		if err := l.readHostLine(tidy(line)); err != nil {
			return l.errorAt(number, err)
		}
	}
	return nil
}

// tidy leaves one space between words. It leaves none beside an equals sign, nor after a comma between hosts.
func tidy(line []byte) string {
	var out strings.Builder
	out.Grow(len(line))
	glued, inHosts := true, true
	for word := range bytes.FieldsSeq(line) {
		if !glued && word[0] != '=' {
			out.WriteByte(' ')
			inHosts = false
		}
		out.Write(word)
		last := word[len(word)-1]
		glued = last == '=' || last == ',' && inHosts
	}
	return out.String()
}

func (l *listing) readHostLine(line string) error {
	if line == "" {
		return nil
	}
	hosts, settings, _ := strings.Cut(line, " ")
	if strings.Contains(hosts, "=") {
		return errors.New("the line must start with a host, with a space before any key=value")
	}
	labels, err := l.readSettings(settings)
	if err != nil {
		return err
	}
	for host := range hostlist.Items(hosts) {
		host = host[strings.LastIndexByte(host, '@')+1:]
		if count := processCount.FindStringSubmatch(host); count != nil {
			host = count[1]
		}
		if err := l.add(host, labels); err != nil {
			return err
		}
	}
	return nil
}

func (l *listing) readSettings(settings string) (hostlabels.Set, error) {
	labels := map[string]string{}
	for word := range strings.FieldsSeq(settings) {
		key, value, ok := strings.Cut(word, "=")
		if !ok {
			return nil, fmt.Errorf("%.64q follows the host: write one host or range on each line, and after it only key=value", word)
		}
		if key = strings.ToLower(key); !slices.Contains(mpiKeys, key) {
			labels[key] = strings.Trim(value, `"'`)
		}
		if len(labels) > hostlabels.MaxCount {
			break // and they are refused
		}
	}
	return l.newLabels(labels)
}
