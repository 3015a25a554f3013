package web

import (
	"net/http"

	"github.com/prometheus/common/version"
	toolkit "github.com/prometheus/exporter-toolkit/web"
)

// LandingPage returns a page of links to the routes, for [Options.Home].
func LandingPage() (http.Handler, error) {
	return toolkit.NewLandingPage(toolkit.LandingConfig{
		Name:        "fabric_exporter",
		Description: "Probes InfiniBand, RoCE and RDS fabrics, and exports this host's RDMA and RDS statistics.",
		Version:     version.Info(),
		Profiling:   "false",
		Links: []toolkit.LandingLinks{
			{Address: "/metrics", Text: "Metrics", Description: "continuous results, ports and RDS"},
			{Address: "/config", Text: "Configuration", Description: "as it is in effect"},
			{Address: "/sd", Text: "Peers", Description: "as Prometheus http_sd"},
		},
	})
}
