package doctor

import (
	"context"
	"strings"

	"github.com/fabric-exporter/fabric_exporter/internal/cli"
	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/mesh"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func (e *exam) loadConfig(packaged string) {
	cfg, err := cli.LoadConfig(e.ConfigFile, packaged)
	switch {
	case err != nil:
		cfg = config.Default()
		e.add(Fix, "config", e.ConfigFile, "%v", err).Fix = "Correct the file. Until then, the checks below use the defaults."
	case cfg.File != "":
		e.add(OK, "config", cfg.File, "%s is valid, with %s.", cfg.File, count(len(cfg.Modules), "module"))
	case exists(packaged):
		e.add(Note, "config", packaged, "This user may not read %s, so the checks use the defaults.", packaged).
			Fix = "Run doctor as the daemon's user."
	default:
		e.add(OK, "config", "", "There is no file, so every key has its default.")
	}
	if err := cfg.AddPeers(e.Peers...); err != nil {
		e.add(Fix, "config", "", "--peer: %v", err).Fix = "Give a host, host:port, or a range such as gpu[001-064]."
	}
	if file := cfg.Policy.Limits.PauseFile; file != "" && exists(file) {
		e.add(Note, "config", file, "No heavy test runs while %s exists.", file).Fix = "`rm " + file + "`, unless a running job created it."
	}
	e.config = cfg
}

// checkPeerList also tells the agent of the listed peers, since allow admits them.
func (e *exam) checkPeerList(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	listing := mesh.Discover(ctx, e.config, mesh.Options{Name: e.HostName, Listen: e.Listen, Logger: e.Logger})
	e.listing = listing
	for _, source := range listing.Sources {
		if source.Err != nil {
			name := strings.TrimSpace(string(source.Kind) + " " + source.Name)
			e.add(Fix, "peers", source.Name, "The source %s cannot be read: %v", name, source.Err).Fix = `Fix it, or remove it from "peers".`
		}
	}
	targets, self := make([]spec.Target, len(listing.Peers)), ""
	for i, peer := range listing.Peers {
		targets[i] = peer.Target
	}
	if listing.Listed() {
		self = listing.Self[0].Target.Host
	}
	e.agent.SetPeers(targets, self)

	switch others := len(listing.Peers) - len(listing.Self); {
	case others == 0 && e.config.Peers.RDSConnections:
		e.add(OK, "peers", "", "No other host is listed. This one pings the kernel's RDS connections, and has %s now.",
			count(len(listing.Connections), "connection"))
	case others == 0:
		e.add(Note, "peers", "", "No other host is listed, so no probes are scheduled.").
			Fix = `List every host under "peers", or with --peer.`
	case listing.Listed():
		e.add(OK, "peers", "", "The list has this host, as %s, and %s.", self, count(others, "other"))
	default:
		e.add(Fix, "peers", "", "This host, %s, is missing from its own list of %s, so hosts with the same list never probe it.", e.HostName, count(others, "peer")).
			Fix = `Add it to "peers", or set --host.name to the name that it has there.`
	}
}
