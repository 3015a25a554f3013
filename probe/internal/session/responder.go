package session

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/failures"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Server holds the responders of this host.
type Server struct {
	env  *Env
	life context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	sessions register
}

// served is one responder. Its worker owns all that it holds.
type served struct {
	end   context.CancelFunc
	ready chan struct{} // closed once reply or err is set
	reply openReply
	err   error
	done  chan struct{} // closed once report is set and everything is freed
	// report is what the initiator gets when it closes the session. It stays nil after err.
	report *report
}

// NewServer answers sessions through routes.
func NewServer(env *Env, routes *control.Server) *Server {
	s := &Server{env: env, sessions: register{live: map[sessionKey]*served{}, ended: map[sessionKey]*report{}}}
	s.life, s.stop = context.WithCancel(context.Background())
	control.Handle(routes, http.MethodGet, hostPath, func(ctx context.Context, _ control.Call, _ control.None) (spec.Host, error) {
		return env.Machine.Describe(ctx), nil
	})
	control.Handle(routes, http.MethodPut, sessionsPath+"{id}", s.open)
	control.Handle(routes, http.MethodDelete, sessionsPath+"{id}", s.close)
	return s
}

// Close ends every session, and waits until they are freed or ctx ends.
func (s *Server) Close(ctx context.Context) {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	Await(ctx, s.env, 0, func() bool { s.work.Wait(); return true })
}

func (s *Server) open(ctx context.Context, call control.Call, request openRequest) (openReply, error) {
	job, lease, err := s.jobOf(call, request)
	if err != nil {
		return openReply{}, err
	}
	session, err := s.find(sessionKey{call.Remote, call.ID}, job, request, lease)
	if err != nil {
		return openReply{}, err
	}
	select {
	case <-session.ready:
		return session.reply, session.err
	case <-ctx.Done():
		session.end()
		return openReply{}, gone()
	}
}

// find starts a session, unless a repeated call finds that of its first.
func (s *Server) find(key sessionKey, job Job, request openRequest, lease time.Duration) (*served, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ended := s.sessions.ended[key]; ended || s.life.Err() != nil {
		return nil, gone()
	}
	if session := s.sessions.live[key]; session != nil {
		return session, nil
	}
	if err := cmp.Or(s.env.checkOverdue(), s.sessions.room(key.caller, s.env.Limiter.Limits())); err != nil {
		return nil, err
	}
	session := &served{ready: make(chan struct{}), done: make(chan struct{})}
	var life context.Context
	life, session.end = context.WithTimeout(s.life, lease)
	s.sessions.live[key] = session
	s.work.Go(func() {
		defer session.end()
		Await(life, s.env, leaseMargin, func() bool {
			s.serve(life, session, job, request)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.sessions.end(key, session.report)
			close(session.done)
			return true
		})
	})
	return session, nil
}

func gone() error {
	return spec.Fail(spec.AgentUnreachable, spec.SideLocal, "The session is gone: the exporter has restarted or is stopping, or the lease ran out.")
}

// PeerSpec reads the options that a peer has sent, with the same checks as a user's get.
func PeerSpec(options spec.Values) (spec.Spec, error) {
	asked, err := spec.Parse(options)
	if err == nil {
		asked, err = asked.Resolve(spec.Spec{})
	}
	if problem, ok := errors.AsType[*spec.OptionError](err); ok {
		return asked, spec.Fail(spec.Version, spec.SideLocal,
			"This release does not know the option %q, or that use of it. Upgrade it, or leave the option out.", printable.Name(problem.Option))
	}
	return asked, err
}

// jobOf checks a request against this release and this host's fixed limits.
func (s *Server) jobOf(call control.Call, request openRequest) (job Job, lease time.Duration, err error) {
	asked, err := PeerSpec(request.Options)
	if err != nil {
		return job, 0, err
	}
	limits := s.env.LimitsFor(asked, request.ByHand)
	switch {
	case request.Token == 0 || request.Duration <= 0 || request.Timeout <= 0 || asked.Test == spec.Ping:
		return job, 0, failures.Malformed("request")
	case s.env.Transports[asked.Transport] == nil:
		return job, 0, spec.Fail(spec.Unsupported, spec.SideLocal, "This build has no %s transport.", asked.Transport)
	case asked.Duration.Value > limits.MaxDuration:
		return job, 0, spec.Fail(spec.Denied, spec.SideLocal, "A duration of %s.", overLimit(asked.Duration.Value, limits, request.ByHand))
	case asked.PeerCPU.Set:
		if err := s.env.Limiter.CheckCPU(asked.PeerCPU.Value); err != nil {
			return job, 0, err
		}
	}
	job = Job{Spec: asked, Token: request.Token, Local: call.Local, Remote: call.Remote, DataPorts: s.env.Machine.DataPorts(),
		Acceptance: request.Acceptance, ByHand: request.ByHand}
	job.Iterations, job.Duration = Bounds(asked, limits)
	job.Duration = min(job.Duration, request.Duration)
	return job, min(request.Timeout, limits.MaxDuration+asked.Margin()) + leaseMargin, nil
}

// serve is a responder's whole life, which ends with ctx whatever the initiator does.
func (s *Server) serve(ctx context.Context, session *served, job Job, request openRequest) {
	env := s.env
	defer env.Stalls.Start()()
	stalls := env.Stalls.Count()
	lag, release := env.CPU.Start(job.Spec.Heavy() && !job.Spec.Passive())
	defer release()
	var port spec.PortID
	ticket, end, err := s.build(ctx, &port, job, request)
	if err != nil {
		if failure := env.Machine.CheckPort(ctx, port); failure != nil {
			err = failure
		}
		session.err = err
		close(session.ready)
		return
	}
	defer ticket.Release()
	held := hold(end, env.Logger)
	defer held.close()
	env.Answered.Add(1)
	session.reply.Answer = end.Answer()
	close(session.ready)

	ctx, cancel := ticket.UntilPaused(ctx)
	defer cancel()
	tally, err := end.Serve(ctx)
	defer held.closeOnRemoval()()
	<-ctx.Done()
	env.Traffic.Add(tally.Traffic)
	session.report = &report{Tally: tally, Failure: failures.From(err), Disturbed: ticket.Disturbed(), Stalled: env.Stalls.Count() != stalls, Lag: lag(),
		port: port}
	if failure := paused(ctx); failure != nil {
		session.report.Failure = failure
	} else if !errors.Is(ctx.Err(), context.Canceled) || s.life.Err() != nil {
		session.report.Failure = failures.From(gone())
	}
}

// build sets chosen as soon as the port is known.
func (s *Server) build(ctx context.Context, chosen *spec.PortID, job Job, request openRequest) (*admit.Ticket, Responder, error) {
	env := s.env
	accepted, err := env.Transports[job.Spec.Transport].Accept(ctx, job, request.Offer)
	if err != nil {
		return nil, nil, err
	}
	port, rate := env.Machine.PortFor(ctx, accepted.Needs)
	*chosen = port.ID
	claim := admit.Claim{Caller: admit.Caller(job.Remote.String()), Port: port, Scheduled: request.Scheduled}
	if held := request.Holds; held != nil && held.PortID == port.ID && job.Spec.Heavy() && env.Allow.Own(job.Remote) {
		claim.Loopback = held.StartID == env.StartID || (held.Dir != "" && held.Dir == port.Dir)
	}
	ticket, err := env.admit(ctx, claim, job, accepted.Needs, rate)
	if err != nil {
		return nil, nil, err
	}
	end, err := openEnd(ctx, ticket, accepted.Needs, accepted.Open)
	if err != nil {
		ticket.Release()
		return nil, nil, err
	}
	return ticket, end, nil
}

func (s *Server) close(ctx context.Context, call control.Call, request closeRequest) (report, error) {
	key := sessionKey{call.Remote, call.ID}
	s.mu.Lock()
	session, last := s.sessions.live[key], s.sessions.ended[key]
	s.mu.Unlock()
	if session != nil {
		session.end()
		select {
		case <-session.done:
			last = session.report
		case <-ctx.Done(): // the caller has left, or the exporter is stopping
		}
	}
	if last == nil {
		return report{}, gone()
	}
	reply := *last
	if !request.Failed && reply.Failure == nil {
		return reply, nil
	}
	err := s.env.checkOverdue()
	if err == nil {
		var finished bool
		if reply.Port, finished = Await(ctx, s.env, Grace, func() *spec.Failure { return s.env.Machine.CheckPort(ctx, last.port) }); !finished {
			err = failures.Stuck()
		}
	}
	return reply, err
}
