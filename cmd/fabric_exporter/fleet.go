package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/fabric-exporter/fabric_exporter/internal/daemon"
	"github.com/fabric-exporter/fabric_exporter/internal/fleet"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
)

func registerFleet(cmd *kingpin.CmdClause) action {
	var opts daemon.FleetOptions
	cmd.Flag("config.file", "The daemons' configuration file, for its peers, allow and http_client.").PlaceHolder("FILE").StringVar(&opts.ConfigFile)
	check := cmd.Flag("config.check", "Check the configuration, the router names and the web configuration, and exit.").Bool()
	peerFlag(cmd, "A host to ask", &opts.Peers)
	cmd.Flag("rail", "Look only at the ports on this rail. Repeatable.").PlaceHolder("NAME").StringsVar(&opts.Rails)
	cmd.Flag("interval", "How often to collect the daemons' reports.").Default(fleet.DefaultInterval.String()).DurationVar(&opts.Interval)
	credentialFlags(cmd, &opts.Credentials)
	linkNameFlags(cmd, &opts.Options)
	cmd.Flag("routers.reverse-dns", "Ask DNS for the names of the routers that no file names.").Default("true").BoolVar(&opts.ReverseDNS)
	opts.Web = kingpinflag.AddFlags(cmd, fmt.Sprintf(":%d", fleet.DefaultPort))
	cmd.Action(func(*kingpin.ParseContext) error {
		if opts.Interval < 100*time.Millisecond || opts.Interval > time.Minute {
			return errors.New("--interval: give from 100ms to 1m")
		}
		return nil
	})

	return func(ctx context.Context, e env) int {
		log := e.queueLog()
		defer log.Close(logFlushTimeout)
		opts.Logger, opts.DroppedLogLines = e.logger, log.Dropped
		if *check {
			if err := daemon.CheckFleet(opts); err != nil {
				return e.fail(exitFailed, err)
			}
			fmt.Fprintln(e.stdout, "The configuration is valid.")
		} else if err := daemon.RunFleet(ctx, opts); err != nil {
			return e.fail(exitFailed, err)
		}
		return 0
	}
}

func credentialFlags(cmd *kingpin.CmdClause, c *fleet.Credentials) {
	cmd.Flag("tls", "Call the daemons over https, even without a tls_config in http_client.").BoolVar(&c.TLS)
	cmd.Flag("client.cert-file", "The client certificate to show the daemons. It replaces the one in http_client.").PlaceHolder("FILE").StringVar(&c.CertFile)
	cmd.Flag("client.key-file", "The private key for --client.cert-file.").PlaceHolder("FILE").StringVar(&c.KeyFile)
	cmd.Action(func(*kingpin.ParseContext) error {
		if (c.CertFile == "") != (c.KeyFile == "") {
			return errors.New("give both --client.cert-file and --client.key-file")
		}
		return nil
	})
}

func linkNameFlags(cmd *kingpin.CmdClause, o *fleet.Options) {
	cmd.Flag("routers.file", "A CSV file that names routers, with the columns address, switch and switch_port. Repeatable.").
		PlaceHolder("FILE").StringsVar(&o.RouterFiles)
	cmd.Flag("subnet.file", "A file of InfiniBand links and routes, written by inventory --subnet. Repeatable.").
		Default(subnet.DefaultFile).StringsVar(&o.SubnetFiles)
}
