package collector_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/collector"
)

type fans struct{}

func (fans) Update(_ context.Context, ch chan<- prometheus.Metric) error {
	ch <- prometheus.MustNewConstMetric(prometheus.NewDesc("site_fans", "Fans that turn.", nil, nil), prometheus.GaugeValue, 4)
	return nil
}

// A Set gathers each collector's metrics, and adds whether it succeeded and how long it took.
func ExampleSet_Gatherer() {
	set := collector.NewSet(slog.New(slog.DiscardHandler), map[string]collector.Collector{"fans": fans{}})
	gatherer, err := set.Gatherer(context.Background(), set.Names())
	if err != nil {
		log.Fatal(err)
	}
	families, err := gatherer.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	// Output:
	// fabric_collector_duration_seconds
	// fabric_collector_success
	// site_fans
}
