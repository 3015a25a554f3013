package main

import (
	"context"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/rdsprint"
)

func registerRDSInfo(cmd *kingpin.CmdClause) action {
	var opts rdsprint.Options
	flags := rdsprint.Flags()
	chosen := make([]bool, len(flags))
	for i, flag := range flags {
		cmd.Flag(flag.Long, flag.Help).Short(flag.Short).BoolVar(&chosen[i])
	}
	cmd.Flag("json", "Print JSON.").BoolVar(&opts.JSON)
	sysfsFlag(cmd, &opts.Host.Sysfs)

	return func(_ context.Context, e env) int {
		for i, flag := range flags {
			if chosen[i] {
				opts.Tables = append(opts.Tables, flag.Table)
			}
		}
		return rdsprint.Run(opts, e.stdout, e.stderr)
	}
}
