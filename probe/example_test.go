package probe_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/fabric-exporter/fabric_exporter/probe"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// One Agent answers over HTTP, and another probes it. With the transport rc, the same code measures an RDMA fabric.
func ExampleAgent_Run() {
	responder := probe.New(probe.Options{Name: "gpu002"})
	defer responder.Close()
	server := httptest.NewServer(responder.Handler())
	defer server.Close()
	target, err := spec.ParseTarget(server.Listener.Addr().String())
	if err != nil {
		log.Fatal(err)
	}

	asked, err := spec.Parse(spec.Values{"test": "send_lat", "transport": "tcp", "iterations": "100"})
	if err == nil {
		asked, err = asked.Resolve(spec.Spec{})
	}
	if err != nil {
		log.Fatal(err)
	}

	agent := probe.New(probe.Options{Name: "gpu001"})
	defer agent.Close()
	result := agent.Run(context.Background(), probe.Request{Target: target, Spec: asked})
	if !result.Success() {
		log.Fatal(result.Failure)
	}
	fmt.Println(result.RTT.Count, "round trips to", result.Peer)
	// Output: 100 round trips to gpu002
}
