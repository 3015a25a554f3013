package daemon_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/fabric-exporter/fabric_exporter/internal/web"
	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/product"
)

func awaitHosts(t *testing.T, fleet *rig.Daemon, state string, n float64) {
	t.Helper()
	rig.Await(t, fleet.URL("/metrics"), state+" hosts", func(m rig.Metrics) bool { return m.Is(n, "fabric_fleet_hosts", "state="+state) })
}

func TestFleetHasACertificateOfItsOwn(t *testing.T) {
	daemons, own := newIdentity(t), newIdentity(t)
	b := start(t, "b", "", "--web.config.file", rig.ConfigFile(t, daemons.server(fmt.Sprintf("client_auth_type: RequireAndVerifyClientCert, client_ca_file: %q", own.cert))))
	// The daemons' file names their own key, which the host of fleet does not have.
	file := rig.ConfigFile(t, fmt.Sprintf("peers: {static: [%q]}\nhttp_client: {tls_config: {ca_file: %q, cert_file: gone.pem, key_file: gone.key}}", b.address, daemons.cert))
	awaitHosts(t, rig.ServeFleet(t, "--config.file", file, "--client.cert-file", own.cert, "--client.key-file", own.key), "reporting", 1)
	contains(t, launch(t, nil, "fleet", "--config.file", file, "--config.check").exits(1), "gone.pem")
	// Without the authority, the handshake is refused. Without --tls there would be none.
	awaitHosts(t, rig.ServeFleet(t, "--peer", b.address, "--tls"), "refused", 1)

	guarded := rig.ServeFleet(t, "--peer", b.address, "--web.config.file", rig.ConfigFile(t, users()))
	status, _, _ := rig.Fetch(guarded.URL("/")) // without an answer there is no status
	rig.Equal(t, "the status without a password", status, http.StatusUnauthorized)
}

func TestFleetReloadsItsListAndKnowsTheFirstRelease(t *testing.T) {
	a, old := start(t, "a", ""), rig.ServeProgram(t, product.FirstRelease(t), nil, "old", "", "")
	file := rig.ConfigFile(t, fmt.Sprintf("peers: {static: [%q]}", a.address))
	fleet := rig.ServeFleet(t, "--config.file", file, "--interval", "200ms")
	calls := &daemon{process: &process{fleet.Process, t}, base: fleet.URL(""), client: http.DefaultClient}
	awaitHosts(t, fleet, "reporting", 1)
	calls.expect(http.StatusOK, http.MethodGet, "/-/ready")
	rig.Scrape(t, fleet.URL("/metrics")).Promtool(t)

	rig.WriteFile(t, file, "peer: {}")
	contains(t, calls.expect(http.StatusInternalServerError, http.MethodPost, "/-/reload"), "did you mean peers?")
	rig.WriteFile(t, file, fmt.Sprintf("peers: {static: [%q, %q]}", a.address, old.Address))
	calls.expect(http.StatusOK, http.MethodPost, "/-/reload")
	awaitHosts(t, fleet, "first_release", 1)
	contains(t, calls.expect(http.StatusOK, http.MethodGet, "/api/v1/suspects?hosts=a,z"), `"health":"unknown"`, `"suspects":[]`, `"first_release":0`, `"unlisted":["z"]`)
	contains(t, calls.expect(http.StatusBadRequest, http.MethodGet, "/api/v1/suspects?hosts=a[1-"), "hosts: ")
}

func TestFleetForOneRail(t *testing.T) {
	cluster := rig.NewCluster(t)
	for n := 1; n <= 2; n++ {
		cluster.Start(rig.Member{N: n, Listed: 2, Devices: rig.Rails(2), Config: "rails: {r0: {devices: [mlx5_0]}, r1: {devices: [mlx5_1]}}"})
	}
	fleet := rig.ServeFleet(t, "--peer", cluster.Address(1), "--rail", "r1", "--interval", "200ms")
	rig.Await(t, fleet.URL("/metrics"), "the flows of one pair", func(m rig.Metrics) bool { return m.Is(32, "fabric_fleet_untraced_flows", "reason=off") })
	if ports := rig.JSON[web.Hosts](t, fleet.URL("/api/v1/hosts")).Hosts[0].Ports; len(ports) != 1 || ports[0].Device != "mlx5_1" {
		t.Errorf("the ports are %+v", ports)
	}
}

func TestCommandLinesThatCannotWork(t *testing.T) {
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"fleet"}, 1, "no host is listed"},
		{[]string{"fleet", "--peer=a", "--routers.file=gone.csv"}, 1, "gone.csv: no such file"},
		{[]string{"fleet", "--client.cert-file=a.pem"}, 2, "give both"},
		{[]string{"fleet", "--interval=0"}, 2, "--interval"},
		{[]string{"inventory", "--subnet", "--inventory.file=x"}, 2, "--subnet.file"},
		{[]string{"probe", "127.0.0.1:1", "--trace", "--test=write_bw"}, 2, "cannot follow write_bw over rc"},
		{[]string{"probe", "127.0.0.1:1", "--trace", "--transport=rds"}, 2, "cannot follow ping over rds"},
		{[]string{"probe", "127.0.0.1:1", "--trace", "--prom"}, 2, "--prom"},
	} {
		contains(t, launch(t, nil, c.args...).exits(c.code), c.want)
	}
}
