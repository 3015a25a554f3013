package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	promconfig "github.com/prometheus/common/config"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const largestReport = 16 << 20

// FetchReport asks an exporter for its report. It sends the secrets of http_client, so the caller must trust the target.
func FetchReport(ctx context.Context, cfg *config.Config, tls bool, target spec.Target) (report fabric.Report, err error) {
	client, err := promconfig.NewClientFromConfig(cfg.HTTPClient, "report", promconfig.WithKeepAlivesDisabled())
	if err != nil {
		return report, err
	}
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(target.Host, strconv.Itoa(int(target.Port))), Path: "/api/v1/report"}
	if tls || cfg.TLS {
		address.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return report, err
	}
	response, err := client.Do(request)
	if err != nil {
		return report, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return report, fmt.Errorf("%s answers %s", &address, response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, largestReport)).Decode(&report); err != nil {
		return fabric.Report{}, fmt.Errorf("reading %s: %w", &address, err)
	}
	return report, nil
}
