package control

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"github.com/fabric-exporter/fabric_exporter/internal/allow"
	"github.com/fabric-exporter/fabric_exporter/probe/internal/admit"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

const (
	// maxNames bounds the look-ups that one call can cause.
	maxNames = 2
	maxID    = 64
	// These bound the calls in progress, and so the threads that a driver or a name server which hangs can take.
	maxCalls          = 2048
	maxCallsPerCaller = 512
)

// Server answers the callers that allow admits.
type Server struct {
	allow    *allow.Rule
	classify func(error) *spec.Failure
	mux      *http.ServeMux

	mu      sync.Mutex
	refused map[spec.Reason]uint64
	calls   int
	callers map[netip.Addr]int
}

// Call is who is calling.
type Call struct {
	Remote, Local netip.Addr
	Names         []string
	// ID is the {id} of the route's pattern.
	ID string
}

// NewServer returns a Server with no routes. classify turns its handlers' errors into failures.
func NewServer(rule *allow.Rule, classify func(error) *spec.Failure) *Server {
	s := &Server{allow: rule, classify: classify, mux: http.NewServeMux(), refused: map[spec.Reason]uint64{}, callers: map[netip.Addr]int{}}
	s.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		s.refuse(w, spec.Fail(spec.Version, spec.SideLocal, "This release does not know the call. Upgrade it."))
	})
	return s
}

// Handle serves one call. path follows [Prefix].
func Handle[In, Out any](s *Server, method, path string, serve func(context.Context, Call, In) (Out, error)) {
	s.mux.HandleFunc(method+" "+Prefix+path, func(w http.ResponseWriter, r *http.Request) {
		var in In
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&in)
		if (err != nil && !errors.Is(err, io.EOF)) || len(r.PathValue("id")) > maxID {
			s.refuse(w, spec.Fail(spec.Version, spec.SideLocal, "The request is not the JSON that this release expects, or is over %s. Run the same release at both ends.", spec.Size(maxRequest)))
			return
		}
		call := callOf(r)
		call.ID = r.PathValue("id")
		out, err := serve(r.Context(), call, in)
		if err != nil {
			s.refuse(w, err)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // a caller that has gone needs no reply
	})
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(markHeader, "1")
	w.Header().Set("Content-Type", "application/json")
	call := callOf(r)
	if !s.enter(call.Remote) {
		s.refuse(w, admit.Busy(0, "A host answers %d calls at once, and %d of one caller. Try again when one ends.", maxCalls, maxCallsPerCaller))
		return
	}
	defer s.leave(call.Remote)
	if !s.allow.Caller(r.Context(), call.Remote, call.Names) {
		s.refuse(w, allow.NotAllowed(call.Remote))
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) enter(caller netip.Addr) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls >= maxCalls || s.callers[caller] >= maxCallsPerCaller {
		return false
	}
	s.calls++
	s.callers[caller]++
	return true
}

func (s *Server) leave(caller netip.Addr) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls--
	if s.callers[caller]--; s.callers[caller] == 0 {
		delete(s.callers, caller)
	}
}

func callOf(r *http.Request) Call {
	var call Call
	if remote, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		call.Remote = remote.Addr().Unmap()
	}
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
		call.Local = addrOf(local)
	}
	call.Names = strings.Fields(r.Header.Get(callerHeader))
	call.Names = call.Names[:min(len(call.Names), maxNames)]
	return call
}

func addrOf(addr net.Addr) netip.Addr {
	if tcp, ok := addr.(*net.TCPAddr); ok {
		return tcp.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

func (s *Server) refuse(w http.ResponseWriter, err error) {
	body := refusal{Failure: s.classify(err)}
	body.Wait, _ = WaitOf(err)
	s.mu.Lock()
	s.refused[body.Failure.Reason]++
	s.mu.Unlock()
	w.WriteHeader(status(body.Failure.Reason))
	_ = json.NewEncoder(w).Encode(body)
}

// Refused counts the calls that were turned away.
func (s *Server) Refused() map[spec.Reason]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.refused)
}
