// Relay runs in a guest. It passes a peer's calls on to an exporter, and holds each session at one of its steps.
//
//	relay TARGET PORT...
//
// It listens on a port for each step, in the order of a session, and prints that port when a session gets there.
// SIGUSR1 lets them all go on.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"syscall"
)

// step is before a call reaches the exporter, or after its reply.
type step struct {
	method        string
	replied, runs bool
}

var steps = []step{
	{method: http.MethodGet},
	{method: http.MethodPut},
	{method: http.MethodPut, replied: true},
	{method: http.MethodPut, replied: true, runs: true},
	{method: http.MethodDelete},
}

func main() {
	if len(os.Args) != 2+len(steps) {
		log.Fatalf("give a target and %d ports", len(steps))
	}
	released, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer stop()
	for i, port := range os.Args[2:] {
		listener, err := net.Listen("tcp", ":"+port)
		if err != nil {
			log.Fatal(err)
		}
		go func() { log.Fatal(http.Serve(listener, steps[i].relay(released, os.Args[1], port))) }()
	}
	fmt.Println("listening")
	select {}
}

func (s step) relay(released context.Context, target, port string) http.Handler {
	pass := func(method string, replied bool) {
		here := method == s.method && replied == s.replied
		if here {
			fmt.Println("reached", port)
		}
		if (here && !s.runs) || method == http.MethodDelete {
			<-released.Done()
		}
	}
	return &httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: target})
			pass(r.In.Method, false)
		},
		ModifyResponse: func(r *http.Response) error { pass(r.Request.Method, true); return nil },
		ErrorHandler:   func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
}
