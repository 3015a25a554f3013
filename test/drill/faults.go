package main

import (
	"context"
	"strings"
	"time"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

// suspect is what the rules must blame.
type suspect int

const (
	nobody suspect = iota
	thePort
	theHost
	theRDSAddress
)

// fault is a row of the drill.
type fault struct {
	name    string
	setup   setup
	program func(context.Context) (string, error) // builds one that the guests need for it
	inject  injection
	suspect suspect
	alerts  []string  // one of them must reach a person, and no other
	witness condition // shows that a fault which raises no alert of its own took place

	// forerunner is a vaguer alert that may reach a person too, but only before the fault's own has fired.
	forerunner string
	// longer is how much more than the drill's patience its alert may take.
	longer time.Duration
	// fresh restarts the daemons first. They would take a port's third loss in 10 minutes for a recurring burst.
	fresh bool
	// brief is a fault that may be over before the rules have a suspect.
	brief bool
	// fleeting is a port's fault whose alert ends with the repair, and not a minute later.
	fleeting bool
	// final is a fault after which the rules rightly go on missing something, so its alert is not seen to clear.
	final bool
}

// lingers reports whether the fault's alert outlasts its repair by more than Alertmanager waits to send it.
func (f fault) lingers() bool { return !f.setup.quick && f.suspect == thePort && !f.fleeting }

func (f fault) alertNames() string { return strings.Join(f.alerts, " or ") }

// faults lists the rows. Those with the same setup stand together, and the host that is powered off comes last.
func faults() []fault {
	const rdma = lab.RDMATraffic
	type of = []string
	apart, quick, heavy := setup{controlApart: true}, setup{quick: true}, setup{quick: true, bandwidth: true}
	return []fault{
		{name: "nothing at all", setup: quick, inject: injecting()},
		{name: "200 ms of added delay", setup: quick, inject: injecting(lab.Delay(rdma, 200*time.Millisecond)), suspect: thePort, alerts: of{"FabricLatencyRegression"}},
		// TCP's keepalive takes the connection down at about the time that its pings are judged.
		{name: "RDS traffic dropped", setup: quick, inject: injecting(lab.DropTCPPort(lab.RDSTCPPort)), suspect: theRDSAddress,
			alerts: of{"FabricRDSProbesFailing", "FabricRDSConnectionDown"}},
		{name: "a job's heavy traffic", setup: quick, inject: job, witness: condition{"the job slows the pings",
			`fabric:port_rtt:median{module="ping"} / fabric:port_rtt:baseline > 1.5 and on (peer, device) fabric:port:loaded`}},
		{name: "daemon killed", setup: quick, inject: kill, alerts: of{"FabricExporterDown"}},
		{name: "daemon of the first release", setup: quick, program: product.BuildFirstRelease, inject: downgrade, alerts: of{"FabricExporterTooOld"}},
		{name: "fewer ports than expected", setup: quick, inject: expectTwoPorts, alerts: of{"FabricPortsMissing"}},
		{name: "adapter lost across a reboot", setup: quick, inject: loseAdapter, suspect: thePort, alerts: of{"FabricPortVanished"}},
		{name: "rate capped to a third", setup: heavy, inject: injecting(lab.RateCap(rdma, linkRate/3)), suspect: thePort, alerts: of{"FabricBandwidthRegression"}},
		{name: "a job's heavy traffic, beside bandwidth tests", setup: heavy, inject: job, witness: condition{"the job slows the transfers",
			"fabric:port_bandwidth:baseline / fabric:port_bandwidth:median > 1.3 and on (peer, device) fabric:port:loaded"}},
		{name: "a port that reaches nobody", setup: heavy, inject: scripted("rdma link add rxe1 type rxe netdev eth1", "rdma link delete rxe1"),
			alerts: of{"FabricPortUnjudged"}, final: true},

		{name: "three bursts of loss", inject: passing(lab.LossIn(rdma, 30), 3, 4*time.Second), suspect: thePort, alerts: of{"FabricPortBursts"}},
		// A scrape may catch it while it lasts.
		{name: "a blackout of 6 s", inject: passing(lab.DropRDMA(), 1, 6*time.Second), suspect: thePort, alerts: of{"FabricPortBlackout", "FabricPortSilent"}, brief: true},
		{name: "all data dropped", inject: injecting(lab.DropRDMA()), suspect: thePort, alerts: of{"FabricPortSilent"}},
		{name: "5% loss each way", inject: injecting(lab.LossOut(rdma, 5), lab.LossIn(rdma, 5)), suspect: thePort, alerts: of{"FabricPortLoss"}},
		{name: "5% loss one way", inject: injecting(lab.LossIn(rdma, 5)), suspect: thePort, alerts: of{"FabricPortLoss"}},
		{name: "MTU black hole", inject: injecting(lab.MTUBlackHole(rdma, 600)), suspect: thePort, alerts: of{"FabricMTUBlackHole"}},
		// The daemon knows of the loss some seconds before each flow has had enough pings.
		{name: "one flow dropped", inject: dropFlow, suspect: thePort, alerts: of{"FabricPathsFailing"}, forerunner: "FabricPortLoss"},
		{name: "loss at a host that cannot be scraped", inject: unscraped(injecting(lab.LossIn(rdma, 20))), suspect: thePort, alerts: of{"FabricPortLoss"}, fleeting: true},
		// The port loses about 7 pings a minute, at random. TestLightLossWithThreePeers in test/simfleet shows how long that can take to stand out.
		{name: "0.3% loss one way", inject: lightLoss, suspect: thePort, alerts: of{"FabricPortLightLoss"}, fresh: true, longer: 8 * time.Minute},
		{name: "port down, control on that port", inject: injecting(lab.LinkDown()), suspect: thePort, alerts: of{"FabricPortDown"}},
		{name: "loss on the eighth day of a maintenance", inject: lossInMaintenance, suspect: thePort, alerts: of{"FabricMaintenanceOverlong"}, fleeting: true},
		{name: "an RDS reader stops", program: buildDeaf, inject: stopReader, alerts: of{"FabricRDSReaderStuck"}},
		{name: "daemon restarted", inject: restart, witness: condition{"the daemon has restarted", "changes(process_start_time_seconds[1m]) > 0"}},
		{name: "port down, control on another", setup: apart, inject: injecting(lab.LinkDown()), suspect: thePort, alerts: of{"FabricPortDown"}},
		{name: "address removed", setup: apart, inject: removeAddress, suspect: thePort, alerts: of{"FabricPortNoAddress"}},
		{name: "host powered off", setup: apart, inject: powerOff, suspect: theHost, alerts: of{"FabricHostUnreachable"}, final: true},
	}
}
