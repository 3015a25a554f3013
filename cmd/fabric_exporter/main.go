// Command fabric_exporter probes InfiniBand, RoCE and RDS fabrics, answers its peers' probes, and
// exports the host's RDMA and RDS statistics to Prometheus.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
)

const (
	name      = "fabric_exporter"
	exitUsage = 2
)

// env is what every subcommand is given.
type env struct {
	stdout, stderr io.Writer
	logger         *slog.Logger
}

// fail reports err, and returns the exit code.
func (e env) fail(code int, err error) int {
	fmt.Fprintf(e.stderr, "%s: %v\n", name, err)
	return code
}

// action runs a subcommand whose flags have been parsed, and returns its exit code.
// Its context ends on SIGINT or SIGTERM.
type action func(context.Context, env) int

// subcommands lists them in the order of the help. Each declares its flags on the clause that it is given.
var subcommands = []struct {
	name, help string
	register   func(*kingpin.CmdClause) action
}{
	{"serve", "Probe the peers, answer their probes, and serve metrics. This is the default.", registerServe},
	{"probe", "Run a test against other hosts' exporters. It exits 1 on a fault of the fabric, else 2 if anything could not be tested or judged.", registerProbe},
	{"rds-info", "Print the kernel's RDS tables. With no flag, all of them.", registerRDSInfo},
}

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	app := kingpin.New(name, "Probes InfiniBand, RoCE and RDS fabrics, and exports the host's RDMA and RDS statistics to Prometheus.")
	app.Version(version.Print(name)).UsageWriter(stdout).ErrorWriter(stderr)
	app.HelpFlag.Short('h')
	logging := &promslog.Config{Writer: stderr}
	promslogflag.AddFlags(app, logging)
	actions := map[string]action{}
	for _, sub := range subcommands {
		actions[sub.name] = sub.register(app.Command(sub.name, sub.help))
	}

	e := env{stdout: stdout, stderr: stderr}
	command, err := cli.Parse(app, args)
	if err != nil {
		return e.fail(exitUsage, fmt.Errorf("%w (see --help)", err))
	}
	e.logger = promslog.New(logging)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return actions[command](ctx, e)
}

func hostNameFlag(cmd *kingpin.CmdClause) *string {
	hostName, err := os.Hostname()
	flag := cmd.Flag("host.name", "What this host calls itself, to peers and in metrics. Default: its host name.").PlaceHolder("NAME")
	if err != nil {
		return flag.Required().String()
	}
	return flag.Default(hostName).String()
}

func sysfsFlag(cmd *kingpin.CmdClause, path *string) {
	cmd.Flag("path.sysfs", "Where sysfs is mounted.").Default("/sys").StringVar(path)
}
