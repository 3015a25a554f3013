package rds

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/session"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/sys/rdssock/rdsfake"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

var everyKind = []string{"send_lat", "send_bw", "write_lat", "write_bw", "read_lat", "read_bw", "stress tasks=2 depth=2", "stress depth=2 rdma_size=4KiB"}

func TestDamagedPayloadIsCorrupt(t *testing.T) {
	const size = 1000
	for test, rdma := range map[string]bool{
		"send_lat size=1000": false, "send_bw size=1000": false, "stress size=1000": false, "stress ack_size=1000": false,
		"write_lat size=1000": true, "write_bw size=1000": true, "read_lat size=1000": true, "read_bw size=1000": true,
		"stress rdma_size=1000 rdma_mode=read": true, "stress rdma_size=1000 rdma_mode=write": true,
		"stress rdma_size=1000 rdma_mode=read rdma_fence=false": true,
	} {
		for _, victim := range []int{5, 6} { // one in each direction
			withPair(t, test, mainline, func(p *pair) {
				seen := 0
				p.net.Set(func(f *rdsfake.Faults) {
					f.Damage = func(payload []byte, isRDMA bool) {
						if isRDMA == rdma && len(payload) == size {
							if seen++; seen == victim {
								payload[size-1] ^= 1
							}
						}
					}
				})
				start := time.Now()
				r := p.run(p.Context(), "verify=true duration=1s test="+test)
				if time.Since(start) > time.Second {
					p.Error("the initiator was left waiting")
				}
				if r.served != nil {
					r.err = r.served
				}
				p.wantFailure(r.err, spec.Corrupt, "corrupted")
			})
		}
	}
}

func TestReadThatLandsAfterItsCompletionIsNotCorrupt(t *testing.T) {
	for _, test := range []string{"read_lat", "read_bw", "stress depth=4 rdma_size=1KiB rdma_fence=false"} {
		withPair(t, test, mainline, func(p *pair) {
			p.net.Set(func(f *rdsfake.Faults) { f.Landing = 2500 * time.Microsecond })
			p.pass("verify=true iterations=20 test=" + test)
		})
	}
}

func TestChangedSequenceNumberIsCorrupt(t *testing.T) {
	withPair(t, "stress", mainline, func(p *pair) {
		p.net.Set(func(f *rdsfake.Faults) {
			f.Damage = func(payload []byte, _ bool) {
				if h, _ := parseHeader(payload); h == (header{kindAck, 7}) {
					header{kindAck, 8}.put(payload)
				}
			}
		})
		p.wantFailure(p.run(p.Context(), "test=stress one_way=true").err, spec.Corrupt, "out of turn")
	})
}

func TestCongestionIsWaitedOutAndCounted(t *testing.T) {
	// A third socket floods a port whose owner is slow to read.
	for _, test := range []string{"send_bw", "stress"} {
		onBoth(t, test, func(p *pair) {
			near, far := p.jobs("iterations=50 size=1KiB socket_buffer=4KiB depth=8 verify=true test=" + test)
			plan, err := p.near.Plan(p.Context(), near, spec.Host{})
			p.must(err)
			in, err := plan.Open(p.Context())
			p.must(err)
			defer in.Close()
			accepted, err := p.far.Accept(p.Context(), far, in.Offer())
			p.must(err)
			out, err := accepted.Open(p.Context())
			p.must(err)
			defer out.Close()
			_, err = in.Connect(p.Context(), out.Answer())
			p.must(err)

			flood := p.stranger()
			defer rdssock.Close(flood)
			p.must(flood.Send(portOf(out), make([]byte, 5000), nil))
			time.Sleep(roundTrip)
			lease, end := context.WithCancel(p.Context())
			served := make(chan error)
			time.AfterFunc(time.Second, func() {
				_, err := out.Serve(lease)
				served <- err
			})
			outcome, err := in.Run(p.Context())
			end()
			p.must(errors.Join(err, <-served))
			if !strings.Contains(strings.Join(outcome.Notes, ""), "congested") || (test == "stress" && outcome.Stress.Congestions == 0) {
				p.Errorf("congestion went uncounted: %+v", outcome)
			}
		})
	}
}

func portOf(r session.Responder) uint16 { return r.(*responder).channels[0].socket.Addr.Port() }

func (p *pair) stranger() *rdssock.Socket {
	socket, err := p.near.Host.Stack.Open(rdssock.Config{Local: addrA, Remote: addrB})
	p.must(err)
	return socket
}

func TestResponderAnswersOnlyTheToken(t *testing.T) {
	for _, test := range []string{"send_lat", "read_lat", "stress"} {
		withPair(t, test, mainline, func(p *pair) {
			stranger := p.stranger()
			defer rdssock.Close(stranger)
			p.beforeRun = func(_ session.Initiator, r session.Responder) {
				token := r.(*responder).Token
				greet := func(value uint64) {
					message := make([]byte, headerSize)
					header{kindHello, value}.put(message)
					_ = stranger.Send(portOf(r), message, nil)
				}
				greet(token + 1)
				p.must(stranger.Send(portOf(r), make([]byte, 8), nil))
				time.Sleep(time.Second)
				if sent := p.b.Stats().Sent; sent != 0 {
					p.Errorf("the responder sent %d messages before the token", sent)
				}
				time.AfterFunc(10*time.Millisecond, func() { greet(token) }) // too late: the place is taken
			}
			p.pass("test=" + test)
			if m, err := stranger.Receive(p.Context(), nil, time.Now()); err == nil {
				p.Errorf("the stranger got %+v", m)
			}
		})
	}
}

func TestSilenceIsNoAnswer(t *testing.T) {
	for _, test := range everyKind {
		for _, after := range []time.Duration{0, 21 * time.Millisecond} {
			onBoth(t, test+" after "+after.String(), func(p *pair) {
				p.cutAfter(after)
				start := time.Now()
				r := p.run(p.Context(), "duration=20s test="+test)
				p.wantFailure(r.err, spec.NoAnswer)
				if took := time.Since(start); took > session.Silence+200*time.Millisecond || r.RTT != nil || r.Stress != nil || r.theirs.Arrived.Bytes != 0 {
					p.Errorf("after %s it reported %+v", took, r)
				}
				if !p.a.UEK {
					if queued := p.a.Stats().Queued + p.b.Stats().Queued; queued != 0 {
						p.Errorf("%d messages stay queued", queued)
					}
					return
				}
				time.Sleep(time.Hour) // long enough for a close to drop the connection
				if cancels := p.a.Stats().Cancels + p.b.Stats().Cancels; cancels != 0 {
					p.Errorf("%d cancels", cancels)
				}
			})
		}
	}
}

func TestCancelLeavesRegionsForTransfersInFlight(t *testing.T) {
	for _, test := range everyKind {
		onBoth(t, test, func(p *pair) {
			p.net.Set(func(f *rdsfake.Faults) { f.Delay = 100 * time.Millisecond })
			ctx, cancel := context.WithTimeout(p.Context(), 1050*time.Millisecond)
			defer cancel()
			start := time.Now()
			if r := p.run(ctx, "duration=20s test="+test); r.err == nil || r.served != nil || time.Since(start) > 1150*time.Millisecond {
				p.Errorf("after %s: %v, and the responder: %v", time.Since(start), r.err, r.served)
			}
		})
	}
}

func TestUEKStopsSendingToADeadPeerUntilItIsBack(t *testing.T) {
	withPair(t, "send_lat", uek, func(p *pair) {
		p.cutAfter(0)
		for range 30 {
			p.wantFailure(p.run(p.Context(), "test=send_lat").err, spec.NoAnswer)
		}
		if s := p.a.Stats(); s.Open != 8 || s.Queued != 16 {
			p.Errorf("%d sockets are parked, with %d messages", s.Open, s.Queued)
		}
		p.net.Set(func(f *rdsfake.Faults) { f.Cut = false })
		time.Sleep(time.Second)
		p.pass("test=send_lat")
	})
}

func TestUEKProbesAPeerThatIgnoresPings(t *testing.T) {
	withPair(t, "send_lat", uek, func(p *pair) {
		p.a.IgnoresPings, p.b.IgnoresPings = true, true
		for range 20 {
			p.pass("test=send_lat")
			time.Sleep(time.Second)
		}
	})
}

func TestWhatCannotBeHadIsRefused(t *testing.T) {
	tcpOnly := func(h *rdsfake.Host) { h.Modules.RDMA = false }
	for _, c := range []struct {
		options string
		a, b    func(*rdsfake.Host)
		reason  spec.Reason
		words   string
	}{
		{options: "test=send_lat", a: func(h *rdsfake.Host) { h.Modules.Loaded = false }, reason: spec.Unsupported, words: "rds kernel module is not loaded"},
		{options: "test=send_lat", b: func(h *rdsfake.Host) { h.Modules.Loaded = false }, reason: spec.Unsupported, words: "rds kernel module is not loaded"},
		{options: "test=send_lat rds_transport=rdma", a: tcpOnly, reason: spec.Unsupported, words: "rds_rdma kernel module is not loaded"},
		{options: "test=send_lat", b: tcpOnly, reason: spec.Unsupported, words: "rds_transport"},
		{options: "test=read_lat", a: tcpOnly, reason: spec.Unsupported, words: "no RDMA operations"},
		{options: "test=write_bw rds_transport=tcp", reason: spec.Unsupported, words: "no RDMA operations"},
		{options: "test=stress rdma_size=1KiB rds_transport=tcp", reason: spec.Unsupported, words: "no RDMA operations"},
		{options: "test=send_lat tos=4 rds_transport=tcp", reason: spec.Unsupported, words: "drops the TOS"},
		{options: "test=send_bw socket_buffer=1MiB", reason: spec.Resources, words: "net.core.wmem_max"},
		{options: "test=send_bw size=1MiB", reason: spec.Resources, words: "net.core.wmem_max"},
		{options: "test=send_lat source=192.0.2.9", reason: spec.NoDevice, words: "192.0.2.9"},
		{options: "test=send_lat peer_address=192.0.2.9", reason: spec.NoDevice, words: "192.0.2.9"},
		{options: "test=send_lat peer_address=127.0.0.1", reason: spec.NoDevice, words: "loopback"},
	} {
		onBoth(t, c.options, func(p *pair) {
			if c.a != nil {
				c.a(p.a)
			}
			if c.b != nil {
				c.b(p.b)
			}
			r := p.run(p.Context(), c.options)
			p.wantFailure(errors.Join(r.err, r.served), c.reason, c.words)
			if sent := p.a.Stats().Sent; sent != 0 || r.route.TOS != 0 {
				p.Errorf("%d messages were sent, and the route is %+v", sent, r.route)
			}
		})
	}
}

func TestRouteIsWhatWasAskedFor(t *testing.T) {
	for options, want := range map[string]spec.Route{
		"tos=4":             {Local: addrA, Remote: addrB, TOS: 4, RDSTransport: spec.RDSOverRDMA},
		"rds_transport=tcp": {Local: addrA, Remote: addrB, RDSTransport: spec.RDSOverTCP},
		"source=fd00::1":    {Local: netip.MustParseAddr("fd00::1"), Remote: netip.MustParseAddr("fd00::2"), RDSTransport: spec.RDSOverRDMA},
	} {
		onBoth(t, options, func(p *pair) {
			if r := p.pass("test=send_lat " + options); r.route != want {
				p.Errorf("route: %+v", r.route)
			}
			if out, back := p.a.Stats().LastTOS, p.b.Stats().LastTOS; out != want.TOS || back != want.TOS {
				p.Errorf("the TOS was %d on the way out and %d on the way back", out, back)
			}
		})
	}
}

func TestPeerMessagesAreChecked(t *testing.T) {
	withPair(t, "all", mainline, func(p *pair) {
		near, far := p.jobs("test=stress tasks=2")
		for _, offer := range []string{``, `[]`, `{}`,
			`{"from":"192.0.2.1","to":"192.0.2.2","rds_transport":"pigeon"}`,
			`{"from":"224.0.0.1","to":"192.0.2.2","rds_transport":"rdma"}`,
			`{"from":"192.0.2.1","to":"0.0.0.0","rds_transport":"rdma"}`,
			`{"from":"fd00::1","to":"192.0.2.2","rds_transport":"rdma"}`,
		} {
			_, err := p.far.Accept(p.Context(), far, []byte(offer))
			p.wantFailure(err, spec.Version)
		}
		plan, err := p.near.Plan(p.Context(), near, spec.Host{})
		p.must(err)
		in, err := plan.Open(p.Context())
		p.must(err)
		defer in.Close()
		for _, answer := range []string{``, `{}`, `{"ports":[5],"receive_buffer":9}`, `{"ports":[5,5],"receive_buffer":9}`,
			`{"ports":[5,0],"receive_buffer":9}`, `{"ports":[5,65536],"receive_buffer":9}`, `{"ports":[5,6],"receive_buffer":-1}`} {
			_, err := in.Connect(p.Context(), []byte(answer))
			p.wantFailure(err, spec.Version)
		}
	})
}

func TestConflictingOptionsAreRefused(t *testing.T) {
	for options, want := range map[string]string{
		"test=ping source=192.0.2.1 peer_address=fd00::2":    "source",
		"test=send_bw socket_buffer=8KiB":                    "socket_buffer",
		"test=stress socket_buffer=4KiB ack_size=5KiB":       "socket_buffer",
		"test=write_bw verify=true depth=17":                 "depth",
		"test=stress size=15":                                "size",
		"test=stress ack_size=15":                            "ack_size",
		"test=stress tasks=64 depth=17":                      "depth",
		"test=stress tasks=16 depth=5 rdma_size=1":           "depth",
		"test=stress rdma_size=4KiB rdma_vectors=257":        "rdma_vectors",
		"test=stress rdma_cache_mrs=true rdma_use_once=true": "rdma_use_once",
	} {
		_, err := parse(options)
		if problem, ok := errors.AsType[*spec.OptionError](err); !ok || problem.Option != want {
			t.Errorf("%s: got %v, want %s refused", options, err, want)
		}
	}
}

func FuzzParseHeader(f *testing.F) {
	f.Add([]byte("\x01\x00\x00\x00\x00\x00\x00\x00tokenxyz"))
	f.Add([]byte("\x09\x00\x00\x01\x00\x00\x00\x00tokenxyz and more"))
	f.Add([]byte{1})
	f.Fuzz(func(t *testing.T, message []byte) {
		if h, ok := parseHeader(message); ok {
			again := make([]byte, headerSize)
			if h.put(again); string(again) != string(message[:headerSize]) {
				t.Errorf("%x was read as %+v", message, h)
			}
		}
	})
}
