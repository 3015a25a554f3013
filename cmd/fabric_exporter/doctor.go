package main

import (
	"context"
	"fmt"
	"net"
	"os"

	"github.com/alecthomas/kingpin/v2"
	"golang.org/x/term"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/doctor"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func registerDoctor(cmd *kingpin.CmdClause) action {
	var opts doctor.Options
	peer := cmd.Arg("PEER", "Another host's exporter, to check what the two share, and to ping it from each port.").String()
	asJSON := cmd.Flag("json", "Print JSON.").Bool()
	cmd.Flag("bundle", "Also write this host's RDMA devices to a file, without its names and addresses, for a bug report.").
		PlaceHolder("FILE").StringVar(&opts.Bundle)
	cmd.Flag("config.file", "The daemon's configuration file. Default: "+cli.PackagedConfig+", if it can be read.").
		PlaceHolder("FILE").StringVar(&opts.ConfigFile)
	listed := cmd.Flag("peer", "A host or range that the daemon is given with --peer. Repeatable.").PlaceHolder("HOST").Strings()
	hostName := hostNameFlag(cmd)
	listen := cmd.Flag("web.listen-address", "Where the daemon listens, by which it finds itself among its peers. Repeatable.").
		Default(fmt.Sprintf(":%d", spec.DefaultPort)).Strings()
	cmd.Flag("tls", "Call the peer over https, even without a tls_config in http_client.").BoolVar(&opts.TLS)
	sysfsFlag(cmd, &opts.Sysfs)
	inventoryFileFlag(cmd, &opts.InventoryFile)

	return func(ctx context.Context, e env) int {
		opts.HostName, opts.Peers, opts.Logger = *hostName, *listed, e.logger
		for _, text := range *listen {
			addr, err := net.ResolveTCPAddr("tcp", text)
			if err != nil {
				return e.fail(exitUsage, fmt.Errorf("--web.listen-address: %w", err))
			}
			opts.Listen = append(opts.Listen, addr.AddrPort())
		}
		if *peer != "" {
			target, err := spec.ParseTarget(*peer)
			if err != nil {
				return e.fail(exitUsage, err)
			}
			opts.Peer = spec.Some(target)
		}
		report, err := doctor.Examine(ctx, opts)
		if err == nil && *asJSON {
			err = report.WriteJSON(e.stdout)
		} else if err == nil {
			err = report.WriteText(e.stdout, screenWidth())
		}
		if err != nil {
			return e.fail(exitFailed, err)
		}
		return min(report.ToFix(), exitFailed)
	}
}

func screenWidth() int {
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width > 0 {
		return width
	}
	return 132
}
