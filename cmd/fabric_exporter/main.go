// Command fabric_exporter probes InfiniBand, RoCE and RDS fabrics, answers its peers' probes, and
// exports the host's RDMA and RDS statistics to Prometheus.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/alecthomas/kingpin/v2"
	"github.com/prometheus/common/promslog"
	promslogflag "github.com/prometheus/common/promslog/flag"
	"github.com/prometheus/common/version"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/foreign"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	_ "github.com/fabric-exporter/fabric_exporter/internal/sys/timerslack" // spares the daemon most of its wake-ups
)

const (
	name      = "fabric_exporter"
	exitUsage = 2
)

// usage also lists the default command's flags, since they work without its name.
var usage = kingpin.DefaultUsageTemplate + `{{if not .Context.SelectedCommand}}{{range .App.Commands}}{{if .Default -}}
Flags of {{.Name}}:
{{.Flags|FlagsToTwoColumns|FormatTwoColumns}}
{{- end}}{{end}}{{end}}`

// env is what every subcommand is given.
type env struct {
	stdout, stderr io.Writer
	logger         *slog.Logger
	logging        *promslog.Config
}

// fail reports err, and returns the exit code.
func (e env) fail(code int, err error) int {
	fmt.Fprintf(e.stderr, "%s: %s\n", name, printable.Lines(err.Error()))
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
	{"probe", "Run a test against other hosts' exporters. It exits with 1 on a fault of the fabric, " +
		"or otherwise with 2 if anything could not be tested or judged.", registerProbe},
	{"check", "Say whether the listed hosts are fit for a job now, and which to drain. It exits with 1 if they are not, and with 2 if it cannot tell.",
		registerCheck},
	{"explain", "Say whether the listed hosts had a network fault in a time range, and which to drain. It exits with 1 if they had, " +
		"and with 2 if it cannot tell.", registerExplain},
	{"accept", "Test loss, latency and bandwidth between all the listed hosts, as for a new rack. It exits with 1 on a fault, and with 2 if it cannot tell.",
		registerAccept},
	{"doctor", "Check this host's RDMA setup, and say what to fix. It changes nothing, and exits with 1 if there is something to fix.", registerDoctor},
	{"fleet", "Gather all hosts' reports, name the faulty links and switches, and show the whole fabric on one page.", registerFleet},
	{"inventory", "Record each port's neighbour, transceiver and ACS setting for the daemon, which lacks the privileges to read them.", registerInventory},
	{"maintenance", "Start or end this host's maintenance. With no flag, say whether it is in maintenance.", registerMaintenance},
	{"rds-info", "Print the kernel's RDS tables. With no flag, all of them.", registerRDSInfo},
}

func main() {
	// With only one, the runtime takes it from a timed loop at each system call.
	if runtime.GOMAXPROCS(0) == 1 && os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(2)
	}
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

// declare returns the whole command line, with the settings of the log and each subcommand's action.
func declare(stdout, stderr io.Writer) (*kingpin.Application, *promslog.Config, map[string]action) {
	app := kingpin.New(name, "Probes InfiniBand, RoCE and RDS fabrics, and exports the host's RDMA and RDS statistics to Prometheus.")
	app.Version(version.Print(name)).UsageTemplate(usage).UsageWriter(stdout).ErrorWriter(stderr)
	app.HelpFlag.Short('h')
	logging := &promslog.Config{Writer: stderr}
	promslogflag.AddFlags(app, logging)
	actions := map[string]action{}
	for _, sub := range subcommands {
		actions[sub.name] = sub.register(app.Command(sub.name, sub.help))
	}
	return app, logging, actions
}

func run(args []string, stdout, stderr io.Writer) int {
	app, logging, actions := declare(stdout, stderr)
	e := env{stdout: stdout, stderr: stderr}
	command, notes, err := cli.Parse(app, args)
	if _, refused := errors.AsType[*foreign.Refusal](err); refused {
		return e.fail(exitUsage, err)
	} else if err != nil {
		return e.fail(exitUsage, fmt.Errorf("%w (see --help)", err))
	}
	for _, note := range notes {
		fmt.Fprintf(stderr, "%s: note: %s\n", name, printable.Lines(note))
	}
	e.logger, e.logging = promslog.New(logging), logging
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	return actions[command](ctx, e)
}

func hostNameFlag(cmd *kingpin.CmdClause) *string {
	hostName, _ := os.Hostname() // without one, the flag is needed
	cmd.Flag("host.name", "What this host calls itself, to peers and in metrics. Default: its host name.").PlaceHolder("NAME").StringVar(&hostName)
	cmd.Action(func(*kingpin.ParseContext) error {
		if strings.TrimSpace(hostName) == "" || !utf8.ValidString(hostName) {
			return fmt.Errorf("--host.name: %q is not a valid host name", hostName)
		}
		hostName = printable.Name(hostName) // as its peers will spell it
		return nil
	})
	return &hostName
}

func sysfsFlag(cmd *kingpin.CmdClause, path *string) {
	cmd.Flag("path.sysfs", "Where sysfs is mounted.").Default("/sys").StringVar(path)
}
