// Package maintenance is the file by which an operator puts a host in maintenance. The command writes it,
// and the daemon only reads it. It lies under /var/lib, so that it outlasts the reboots that maintenance brings.
package maintenance

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/atomicfile"
)

const (
	// DefaultFile is where the command and the daemon look unless they are told otherwise.
	DefaultFile = "/var/lib/fabric_exporter/maintenance.json"
	// Label marks a host in the peer list as in maintenance.
	Label = "maintenance"

	version     = 1
	largestFile = 4096
)

// Period is a time of maintenance. The zero value is none.
type Period struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

// Covers reports whether the period has not yet ended.
func (p Period) Covers(now time.Time) bool { return now.Before(p.Until) }

type file struct {
	Version int `json:"version"`
	Period
}

// Read returns the period in a file, which may have ended. Where there is no file, there is no period.
func Read(path string) (Period, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Period{}, nil
	}
	if err != nil {
		return Period{}, err
	}
	defer f.Close()
	var stored file
	if err := json.NewDecoder(io.LimitReader(f, largestFile)).Decode(&stored); err != nil {
		return Period{}, fmt.Errorf("%s is not a maintenance file: %w", path, err)
	}
	switch {
	case stored.Version != version:
		return Period{}, fmt.Errorf("%s has version %d, and this release reads version %d", path, stored.Version, version)
	case stored.Until.IsZero():
		return Period{}, fmt.Errorf(`%s has no "until"`, path)
	}
	return stored.Period, nil
}

// Start puts the host in maintenance until length from now. A period that is running keeps its start.
func Start(path string, length time.Duration, now time.Time) (Period, error) {
	now = now.UTC().Truncate(time.Millisecond)
	period := Period{Since: now, Until: now.Add(length)}
	if running, err := Read(path); err == nil && running.Covers(now) { // a file that cannot be read is replaced
		period.Since = running.Since
	}
	text, err := json.Marshal(file{version, period})
	if err != nil {
		return Period{}, err
	}
	return period, atomicfile.Write(path, append(text, '\n'))
}

// Stop ends the maintenance. It is no error if there is none.
func Stop(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
