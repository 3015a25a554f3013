package session

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/control"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

// Server holds the responders of this host.
type Server struct {
	env  *Env
	life context.Context
	stop context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	sessions map[sessionKey]*served
}

// sessionKey keeps a caller to its own sessions.
type sessionKey struct {
	caller netip.Addr
	id     string
}

// served is one responder. Its worker owns all that it holds.
type served struct {
	port  spec.PortID
	end   context.CancelFunc
	ready chan struct{} // closed once reply or err is set
	reply openReply
	err   error
	done  chan struct{} // closed once report is set and everything is freed
	// report is what the initiator gets when it closes the session.
	report report
}

// NewServer answers sessions through routes.
func NewServer(env *Env, routes *control.Server) *Server {
	s := &Server{env: env, sessions: map[sessionKey]*served{}}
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
	key := sessionKey{call.Remote, call.ID}
	s.mu.Lock()
	if s.life.Err() != nil {
		s.mu.Unlock()
		return openReply{}, gone()
	}
	session := s.sessions[key] // a repeated call finds the session of its first
	if session == nil {
		session = &served{ready: make(chan struct{}), done: make(chan struct{})}
		var life context.Context
		life, session.end = context.WithTimeout(s.life, lease)
		s.sessions[key] = session
		s.work.Go(func() {
			Await(life, s.env, leaseMargin, func() bool { s.serve(life, session, job, request); return true })
			session.end()
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.sessions, key)
		})
	}
	s.mu.Unlock()
	select {
	case <-session.ready:
		return session.reply, session.err
	case <-ctx.Done():
		session.end()
		return openReply{}, gone()
	}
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
		return asked, spec.Fail(spec.Version, spec.SideLocal, "This release does not know the option %q, or that use of it. Upgrade it, or leave the option out.", control.Printable(problem.Option))
	}
	return asked, err
}

// jobOf checks a request against this release and this host's fixed limits.
func (s *Server) jobOf(call control.Call, request openRequest) (job Job, lease time.Duration, err error) {
	asked, err := PeerSpec(request.Options)
	if err != nil {
		return job, 0, err
	}
	limits := s.env.Limiter.Limits()
	switch {
	case request.Token == 0 || request.Duration <= 0 || request.Timeout <= 0 || asked.Test == spec.Ping:
		return job, 0, Malformed("request")
	case s.env.Transports[asked.Transport] == nil:
		return job, 0, spec.Fail(spec.Unsupported, spec.SideLocal, "This build has no %s transport.", asked.Transport)
	case asked.Duration.Value > limits.MaxDuration:
		return job, 0, spec.Fail(spec.Denied, spec.SideLocal, "A duration of %s is over limits.max_duration, which is %s.", asked.Duration.Value, limits.MaxDuration)
	case asked.PeerCPU.Set:
		if err := s.env.Limiter.CheckCPU(asked.PeerCPU.Value); err != nil {
			return job, 0, err
		}
	}
	job = Job{Spec: asked, Token: request.Token, Local: call.Local, Remote: call.Remote, DataPorts: s.env.Machine.DataPorts()}
	job.Iterations, job.Duration = Bounds(asked, limits)
	job.Duration = min(job.Duration, request.Duration)
	return job, min(request.Timeout, limits.MaxDuration+spec.TimeoutMargin) + leaseMargin, nil
}

// serve is a responder's whole life, which ends with ctx whatever the initiator does.
func (s *Server) serve(ctx context.Context, session *served, job Job, request openRequest) {
	env := s.env
	defer close(session.done)
	defer env.Stalls.Hold()()
	stalls := env.Stalls.Count()
	ticket, end, err := s.build(ctx, session, job, request)
	if err != nil {
		if failure := env.Machine.CheckPort(ctx, session.port); failure != nil {
			err = failure
		}
		session.err = err
		close(session.ready)
		return
	}
	defer ticket.Release()
	env.Answered.Add(1)
	session.reply.Answer = end.Answer()
	close(session.ready)

	tally, err := end.Serve(ctx)
	<-ctx.Done()
	env.Traffic.Add(tally.Traffic)
	session.report = report{Tally: tally, Failure: AsFailure(err), Disturbed: ticket.Disturbed(), Stalled: env.Stalls.Count() != stalls}
	if !errors.Is(ctx.Err(), context.Canceled) || s.life.Err() != nil {
		session.report.Failure = AsFailure(gone())
	}
	if err := end.Close(); err != nil {
		env.Logger.Warn("Closing a responder failed", "err", err)
	}
}

func (s *Server) build(ctx context.Context, session *served, job Job, request openRequest) (*admit.Ticket, Responder, error) {
	env := s.env
	accepted, err := env.Transports[job.Spec.Transport].Accept(ctx, job, request.Offer)
	if err != nil {
		return nil, nil, err
	}
	port, rate := env.Machine.PortFor(ctx, accepted.Needs)
	session.port = port.ID
	claim := admit.Claim{Caller: admit.Caller(job.Remote.String()), Port: port, Scheduled: request.Scheduled}
	if held := request.Holds; held != nil && held.PortID == port.ID && job.Spec.Heavy() && env.Allow.Own(job.Remote) {
		claim.Loopback = held.StartID == env.StartID || (held.Dir != "" && held.Dir == port.Dir)
	}
	ticket, err := env.admit(ctx, claim, job, accepted.Needs, rate)
	if err != nil {
		return nil, nil, err
	}
	end, err := accepted.Open(ctx)
	if err != nil {
		ticket.Release()
		return nil, nil, err
	}
	return ticket, end, nil
}

func (s *Server) close(ctx context.Context, call control.Call, request closeRequest) (report, error) {
	s.mu.Lock()
	session := s.sessions[sessionKey{call.Remote, call.ID}]
	s.mu.Unlock()
	if session == nil {
		return report{}, gone()
	}
	session.end()
	select {
	case <-session.done:
	case <-ctx.Done():
		return report{}, Stuck()
	}
	reply := session.report
	if request.Failed || reply.Failure != nil {
		reply.Port = s.env.Machine.CheckPort(ctx, session.port)
	}
	return reply, nil
}
