package web

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const largestOrders = 256 << 10

// tests runs several probes side by side, so that check and accept need one connection to a host, however many rails it has.
func (s server) tests(w http.ResponseWriter, r *http.Request) {
	var orders fabric.Orders
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestOrders)).Decode(&orders); err != nil {
		http.Error(w, "The body is not a valid JSON list of tests: "+err.Error(), http.StatusBadRequest)
		return
	}
	if len(orders.Tests) > fabric.MostOrders {
		http.Error(w, fmt.Sprintf("One call runs at most %d tests.", fabric.MostOrders), http.StatusBadRequest)
		return
	}
	origin := probe.FromHTTP
	if orders.Acceptance {
		origin = probe.FromAcceptance
	}
	measured := fabric.Measured{Samples: make([]fabric.Sample, len(orders.Tests))}
	var running sync.WaitGroup
	for i, order := range orders.Tests {
		running.Go(func() { measured.Samples[i] = s.runOrder(r.Context(), order, origin) })
	}
	running.Wait()
	if orders.ReadCounters {
		s.ReadCounters(r.Context())
	}
	if r.Context().Err() != nil {
		http.Error(w, "The tests were cut short.", http.StatusServiceUnavailable)
		return
	}
	jsonHeaders(w)
	_ = json.NewEncoder(w).Encode(measured) // an error means that the client has gone
}

func (s server) runOrder(ctx context.Context, order fabric.Order, origin probe.Origin) fabric.Sample {
	values := spec.Values{"target": order.Target, "module": order.Module}
	maps.Copy(values, order.Options)
	request, err := s.request(values)
	if err != nil {
		return fabric.Sample{Failure: spec.Fail(spec.Denied, spec.SideLocal, "The test cannot run here: %v.", err)}
	}
	request.Origin = origin
	return fabric.SampleOf(s.Prober.Run(ctx, request))
}
