package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/internal/hostset"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// hostSetFlags are those that check, explain and accept share.
type hostSetFlags struct {
	hosts          []string
	configFile     string
	json           bool
	drainLightLoss bool
	credentials    fleet.Credentials
	links          fleet.Options
}

func declareHostSetFlags(cmd *kingpin.CmdClause) *hostSetFlags {
	var f hostSetFlags
	cmd.Arg("hosts", "Hosts as host or host:port, or Slurm ranges such as gpu[001-064].").StringsVar(&f.hosts)
	cmd.Flag("json", "Print one JSON object.").BoolVar(&f.json)
	cmd.Flag("config.file", "The daemons' configuration, for http_client, peers.port and expect. Default: "+cli.PackagedConfig+", if it can be read.").
		PlaceHolder("FILE").StringVar(&f.configFile)
	cmd.Flag("drain-light-loss", "Also drain a host whose port loses under 0.5% of its pings. By default that is only a warning.").BoolVar(&f.drainLightLoss)
	credentialFlags(cmd, &f.credentials)
	linkNameFlags(cmd, &f.links)
	return &f
}

var errNoHosts = errors.New("name the hosts, as in gpu[001-064] (see --help)")

// question is one of the commands, once its hosts can be called. port is that of a host which is listed without one.
type question func(o hostset.Options, port uint16) (*hostset.Outcome, error)

// answer prints the outcome, and returns the exit code.
func (f *hostSetFlags) answer(e env, subject hostset.Question, ask question) int {
	outcome, err := f.ask(ask)
	switch {
	case outcome == nil:
		return e.fail(cli.ExitUntested, err)
	case f.json:
		err = errors.Join(err, outcome.WriteJSON(e.stdout))
	default:
		err = errors.Join(err, outcome.Write(e.stdout, subject))
	}
	code := map[hostset.Verdict]int{hostset.Pass: cli.ExitPassed, hostset.Fail: cli.ExitFault, hostset.Unknown: cli.ExitUntested}[outcome.Verdict]
	if err != nil && code == cli.ExitPassed {
		code = cli.ExitUntested
	}
	if err != nil {
		return e.fail(code, err)
	}
	return code
}

func (f *hostSetFlags) ask(ask question) (*hostset.Outcome, error) {
	targets, err := hostlist.Arguments(f.hosts)
	if err != nil {
		return nil, err
	}
	cfg, err := cli.LoadConfig(f.configFile, cli.PackagedConfig)
	if err == nil {
		cfg, err = f.credentials.Over(cfg)
	}
	if err != nil {
		return nil, err
	}
	caller, err := fleet.NewCaller(cfg, f.links)
	if err != nil {
		return nil, err
	}
	defer caller.Close()
	port := uint16(spec.DefaultPort)
	if cfg.Peers.Port != 0 {
		port = cfg.Peers.Port
	}
	for i := range targets {
		if targets[i].Port == spec.DefaultPort {
			targets[i].Port = port
		}
	}
	return ask(hostset.Options{Daemons: caller, Targets: targets, Expect: cfg.Expectations(nil), DrainLightLoss: f.drainLightLoss}, port)
}

func registerCheck(cmd *kingpin.CmdClause) action {
	const mostPeers = 16
	flags := declareHostSetFlags(cmd)
	peers := cmd.Flag("peers", "How many of the listed hosts each port is pinged with.").Default(fmt.Sprint(hostset.DefaultPeers)).Int()
	self := cmd.Flag("self", "Ping only from this host, and fail only if this host is at fault. If you list no hosts, its daemon's peers are used.").Bool()
	hostName := hostNameFlag(cmd)
	return func(ctx context.Context, e env) int {
		switch {
		case len(flags.hosts) == 0 && !*self:
			return e.fail(exitUsage, errNoHosts)
		case *peers < 2 || *peers > mostPeers:
			return e.fail(exitUsage, fmt.Errorf("--peers: give from 2 to %d", mostPeers))
		}
		return flags.answer(e, hostset.Fit, func(o hostset.Options, port uint16) (*hostset.Outcome, error) {
			options := hostset.CheckOptions{Options: o, Peers: *peers}
			if *self {
				return hostset.CheckSelf(ctx, options, hostset.Self{Name: *hostName, Local: spec.Target{Host: "localhost", Port: port}}), nil
			}
			return hostset.Check(ctx, options), nil
		})
	}
}
