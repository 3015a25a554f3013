//go:build cgo

package status_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/fabric-exporter/fabric_exporter/test/e2e/rig"
	"github.com/fabric-exporter/fabric_exporter/test/standin"
)

// cluster is real daemons on the stand-in device. Host N listens on a loopback address that ends in N.
type cluster struct {
	t       *testing.T
	fabric  *standin.Fabric
	network string
}

func newCluster(t *testing.T) cluster {
	return cluster{t, rig.Fabric(t, standin.Options{RoundTrip: 4 * time.Microsecond}), fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(250))}
}

// The port is under those that the kernel hands out, and not the default, which a daemon of this machine may hold.
func (c cluster) address(n int) string { return fmt.Sprint(c.network, n, ":19878") }

// start runs host n, whose peers are the hosts from 1 to listed.
func (c cluster) start(n, listed, rails int, config string) *standin.Host {
	devices := make([]standin.Device, rails)
	for i := range devices {
		devices[i] = standin.MLX5RoCE()
	}
	host := c.fabric.AddHost(fmt.Sprintf("gpu%03d", n), devices...)
	args := []string{"--path.sysfs", host.Sysfs()}
	for peer := range listed {
		args = append(args, "--peer", c.address(peer+1))
	}
	rig.Serve(c.t, host.Env(), host.Name(), c.address(n), config, args...)
	return host
}

func TestNoPeerAndNoDevice(t *testing.T) {
	c := newCluster(t)
	c.start(1, 0, 2, "")
	b := open(t, "http://"+c.address(1))
	b.shows("#live", "no peer is listed", "fabric_exporter --peer", "mlx5_1/1")
	b.picture("no-peer")

	c.start(2, 2, 0, "")
	b.do(chromedp.Navigate("http://" + c.address(2)))
	b.shows("#live", "no RDMA port that it can use", "fabric_exporter doctor")
	b.picture("no-device")
}

func TestTheFormBehindAPathPrefix(t *testing.T) {
	const prefix = "/hosts/gpu001"
	c := newCluster(t)
	peer := c.start(2, 0, 2, "")
	c.start(1, 2, 2, "modules: {lat: {test: send_lat, iterations: 10, interval: 1h}}")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, prefix) && r.URL.Path != "/favicon.ico" { // the browser wants one for /metrics
			t.Errorf("%s is outside the prefix", r.URL)
		}
		http.StripPrefix(prefix, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.address(1)})).ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	b := open(t, proxy.URL+prefix+"/")
	run := func(options string) {
		eval[string](b, fmt.Sprintf(`document.querySelector("#options").value = %q`, options))
		b.do(chromedp.Click(chromedp.CSS("#run")))
	}

	b.do(chromedp.SendKeys("[name=target]", c.address(2)))
	run("iterations=10 verify")
	b.shows("#result.passing", "read_lat over rc", "passed", "Median round trip", "mlx5_0/1 to mlx5_0/1")
	b.picture("form")
	if !strings.Contains(eval[string](b, `document.querySelector("#explanation pre").textContent`), "Both ends are ready") {
		t.Error("the steps are not shown")
	}
	eval[string](b, `document.forms[0].test.value = "send_bw"`)
	run("iterations=2 min_bandwidth=90%")
	b.shows("#result.untested", "send_bw over rc", "has no verdict")
	run("<b>sise</b>=1")
	b.shows("#result.untested", "was not run", `unknown parameter "<b>sise</b>"`)

	peer.Device("mlx5_1").Port(1).Down()
	b.shows("#grid", "lat")
	eval[int](b, `document.querySelectorAll(".pair")[1].click(), 0`)
	b.do(chromedp.Click(chromedp.CSS("#run")))
	b.shows("#result.failing", "send_lat over rc", "port_down (peer)", "mlx5_1/1")
	b.picture("form-failed")

	for link, want := range map[string]string{"metrics": "fabric_host_info", "config": "send_lat"} {
		b.do(chromedp.Navigate(proxy.URL + prefix)) // without its last slash
		if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS("nav a[href$="+link+"]"))); err != nil {
			t.Fatal(err)
		}
		b.shows("body", want)
	}
}

// TestALossyPort also takes the picture for the docs.
func TestALossyPort(t *testing.T) {
	const hosts, rails = 5, 4
	c := newCluster(t)
	for n := 2; n <= hosts; n++ {
		c.start(n, 0, rails, "")
	}
	host := c.start(1, hosts, rails, "modules: {ping: {test: ping, interval: 50ms}, read_lat: {test: read_lat, iterations: 50, interval: 2s}}")
	b := open(t, "http://"+c.address(1))
	b.shows("#verdict", "Every probe to 4 peers passes.", "32 passing")
	fillPlots := func() {
		if *pictures != "" {
			time.Sleep(20 * time.Second)
		}
	}
	fillPlots()
	b.picture("healthy")
	host.Device("mlx5_2").Port(1).SetFaults(standin.In, standin.Faults{DropShare: 0.2})
	b.shows("#verdict", "Port mlx5_2/1 of this host fails to all 4 of its peers.")
	b.shows("td.failing", "% lost")
	b.shows("#failures", "threshold", "ping from mlx5_2/1 to gpu002, gpu003, gpu004 and gpu005")
	if failing, ticked := b.count("td.failing"), b.count("td.failing .ticks"); failing != 4 || ticked != 4 {
		t.Errorf("%d cells fail, and %d have ticks", failing, ticked)
	}
	fillPlots()
	b.picture("status")
}
