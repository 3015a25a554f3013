package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/alecthomas/kingpin/v2"
	prommodel "github.com/prometheus/common/model"

	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func maintenanceFileFlag(cmd *kingpin.CmdClause, path *string) {
	cmd.Flag("maintenance.file", "The file that holds the end of this host's maintenance.").Default(maintenance.DefaultFile).StringVar(path)
}

func registerMaintenance(cmd *kingpin.CmdClause) action {
	var (
		path   string
		given  bool
		length time.Duration
	)
	text := cmd.Flag("for", "Put this host in maintenance for this long from now, such as 2h or 3d. It replaces an earlier end time.").
		PlaceHolder("DURATION").IsSetByUser(&given).String()
	off := cmd.Flag("off", "End the maintenance.").Bool()
	maintenanceFileFlag(cmd, &path)
	cmd.Action(func(*kingpin.ParseContext) (err error) {
		if !given {
			return nil
		}
		length, err = spec.ParseDuration(*text)
		if days, errDays := prommodel.ParseDuration(*text); errDays == nil { // Prometheus's form has days and weeks
			length, err = time.Duration(days), nil
		}
		switch {
		case *off:
			return errors.New("give either --for or --off")
		case err != nil:
			return fmt.Errorf("--for: %w", err)
		case length <= 0:
			return errors.New("--for: give a time over 0, or end the maintenance with --off")
		}
		return nil
	})

	return func(_ context.Context, e env) int {
		var period maintenance.Period
		var err error
		now := time.Now()
		switch {
		case *off:
			err = maintenance.Stop(path)
		case given:
			period, err = maintenance.Start(path, length, now)
		default:
			period, err = maintenance.Read(path)
		}
		switch {
		case errors.Is(err, fs.ErrPermission):
			return e.fail(exitFailed, fmt.Errorf("%w. Run this as root", err))
		case err != nil:
			return e.fail(exitFailed, err)
		case period.Covers(now):
			fmt.Fprintf(e.stdout, "This host is in maintenance until %s.\n", period.Until.UTC().Format("2006-01-02 15:04:05 UTC"))
		default:
			fmt.Fprintln(e.stdout, "No maintenance is set on this host. A label maintenance=true in the peer list would still apply.")
		}
		return 0
	}
}
