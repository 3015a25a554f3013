package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/term"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/host"
	"github.com/fabric-exporter/fabric_exporter/internal/maintenance"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func registerProbe(cmd *kingpin.CmdClause) action {
	file := cmd.Flag("config.file", "Configuration to take limits, rails, defaults, modules and http_client from. Default: "+cli.PackagedConfig+", if it can be read.").
		PlaceHolder("FILE").String()
	hostName := hostNameFlag(cmd)
	tls := cmd.Flag("tls", "Call peers over https, even without a tls_config in http_client.").Bool()
	var sysfs, maintenanceFile string
	sysfsFlag(cmd, &sysfs)
	maintenanceFileFlag(cmd, &maintenanceFile)
	inMaintenance := func() bool {
		period, _ := maintenance.Read(maintenanceFile) // a file that cannot be read lifts no limit
		return period.Covers(time.Now())
	}
	command := cli.Register(cmd)

	return func(ctx context.Context, e env) int {
		cfg, err := cli.LoadConfig(*file, cli.PackagedConfig)
		if err != nil {
			return e.fail(cli.ExitUntested, err)
		}
		agent, err := cli.NewAgent(cfg, *tls, probe.Options{Name: *hostName, Logger: e.logger, Inventory: host.New(sysfs, 0), InMaintenance: inMaintenance})
		if err != nil {
			return e.fail(cli.ExitUntested, err)
		}
		defer agent.Close()
		return command.Run(ctx, cli.Env{
			Agent: agent, Config: cfg, HostName: *hostName,
			Stdout: e.stdout, Stderr: e.stderr, Terminal: isTerminal(e.stdout) && isTerminal(e.stderr),
			AnswerItself: func() (spec.Target, error) { return cli.AnswerItself(agent, cfg) },
		})
	}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}
