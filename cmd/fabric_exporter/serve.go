package main

import (
	"context"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	"github.com/prometheus/exporter-toolkit/web/kingpinflag"

	"github.com/fabric-exporter/fabric_exporter/collector/ports"
	"github.com/fabric-exporter/fabric_exporter/internal/daemon"
	"github.com/fabric-exporter/fabric_exporter/internal/hostlist"
	"github.com/fabric-exporter/fabric_exporter/internal/logqueue"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	exitFailed = 1
	// logFlushTimeout is how long the end waits for the log's last lines to be taken.
	logFlushTimeout = 400 * time.Millisecond
)

func registerServe(cmd *kingpin.CmdClause) action {
	cmd.Default()
	var opts daemon.Options
	cmd.Flag("config.file", "Configuration file. Without one, every key has its default.").PlaceHolder("FILE").StringVar(&opts.ConfigFile)
	check := cmd.Flag("config.check", "Check the configuration, its peer files, its cable maps and the web configuration, and exit.").Bool()
	peerFlag(cmd, "A host to probe", &opts.Peers)
	hostName := hostNameFlag(cmd)
	cmd.Flag("responder", "Answer peers' probes.").Default("true").BoolVar(&opts.Responder)
	opts.Web = kingpinflag.AddFlags(cmd, fmt.Sprintf(":%d", spec.DefaultPort))
	sysfsFlag(cmd, &opts.Ports.Sysfs)
	maintenanceFileFlag(cmd, &opts.MaintenanceFile)
	inventoryFileFlag(cmd, &opts.InventoryFile)
	enabled := map[string]*bool{}
	for _, c := range daemon.Collectors() {
		enabled[c.Name] = cmd.Flag("collector."+c.Name, "Export "+c.Help+".").Default("true").Bool()
	}
	portFlags(cmd, &opts.Ports)
	cmd.Flag("collector.ports.physical-layer", "Read each port's FEC, errors, temperature and settings, every 10s.").
		Default("true").BoolVar(&opts.PhysicalLayer)
	cmd.Flag("collector.rds.queues", "Read the RDS message queues at each scrape.").Default("true").BoolVar(&opts.RDSQueues)

	return func(ctx context.Context, e env) int {
		log := e.queueLog()
		defer log.Close(logFlushTimeout)
		opts.HostName, opts.Logger, opts.DroppedLogLines = *hostName, e.logger, log.Dropped
		for name, on := range enabled {
			if !*on {
				opts.Disabled = append(opts.Disabled, name)
			}
		}
		if *check {
			if err := daemon.Check(ctx, opts); err != nil {
				return e.fail(exitFailed, err)
			}
			fmt.Fprintln(e.stdout, "The configuration is valid.")
		} else if err := daemon.Run(ctx, opts); err != nil {
			return e.fail(exitFailed, err)
		}
		return 0
	}
}

// queueLog is for a command that keeps running. A log that is not read, or whose reader has gone, must not stop or end it.
func (e *env) queueLog() *logqueue.Queue {
	signal.Ignore(syscall.SIGPIPE)
	log := logqueue.New(e.stderr)
	e.stderr, e.logging.Writer = log, log
	e.logger = promslog.New(e.logging)
	return log
}

func peerFlag(cmd *kingpin.CmdClause, what string, peers *[]string) {
	cmd.Flag("peer", what+", or a range such as gpu[001-064], in addition to those in the configuration. Repeatable.").PlaceHolder("HOST").StringsVar(peers)
	cmd.Action(func(*kingpin.ParseContext) error {
		for _, peer := range *peers {
			if _, err := hostlist.Targets(peer); err != nil {
				return fmt.Errorf("--peer: %w", err)
			}
		}
		return nil
	})
}

func portFlags(cmd *kingpin.CmdClause, opts *ports.Options) {
	flag := func(name, help string) *kingpin.FlagClause { return cmd.Flag("collector."+name, help) }
	flag("ports.device-include", "Export only the devices that match.").PlaceHolder("REGEXP").RegexpVar(&opts.Devices.Include)
	flag("ports.device-exclude", "Export none of the devices that match.").PlaceHolder("REGEXP").RegexpVar(&opts.Devices.Exclude)
	flag("ports.counter-include", "Read only the counters that match.").PlaceHolder("REGEXP").RegexpVar(&opts.Counters.Include)
	flag("ports.counter-exclude", "Read none of the counters that match.").PlaceHolder("REGEXP").RegexpVar(&opts.Counters.Exclude)
	flag("ports.virtual-functions", "Export SR-IOV virtual functions too.").BoolVar(&opts.VirtualFunctions)
	flag("ports.timeout", "How long a scrape waits for a device. No scrape waits over 5s.").Default(ports.DefaultTimeout.String()).DurationVar(&opts.Timeout)
	flag("pause.netdev-stats", "Export the ethtool statistics that match, beside the pause counters.").PlaceHolder("REGEXP").RegexpVar(&opts.NetdevStats)
}
