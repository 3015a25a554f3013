package web

import (
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	scrapesAtOnce    = 4
	listsAtOnce      = 2
	viewsAtOnce      = 1
	gatheringsAtOnce = 2
	// crowdedWrite is how long a client may leave its reply unread while other requests wait for its turn.
	crowdedWrite = time.Second
)

// turns bounds how many large replies are in memory at once. Other requests wait.
type turns struct {
	taken   chan struct{}
	waiting atomic.Int32
}

func newTurns(atOnce int) *turns { return &turns{taken: make(chan struct{}, atOnce)} }

func (t *turns) of(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !t.take(r) {
			http.Error(w, "The request was cut short while it waited for its turn.", http.StatusServiceUnavailable)
			return
		}
		defer func() { <-t.taken }()
		handler(yieldingWriter{w, t}, r)
	}
}

func (t *turns) take(r *http.Request) bool {
	t.waiting.Add(1)
	defer t.waiting.Add(-1)
	select {
	case t.taken <- struct{}{}:
		return true
	case <-r.Context().Done():
		return false
	}
}

// yieldingWriter gives up on a client that does not read, as soon as that keeps another waiting.
type yieldingWriter struct {
	http.ResponseWriter
	turns *turns
}

func (w yieldingWriter) Write(p []byte) (int, error) {
	var mu sync.Mutex
	var check *time.Timer
	mu.Lock()
	check = time.AfterFunc(crowdedWrite, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case check == nil: // the write has just ended
		case w.turns.waiting.Load() > 0:
			_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now()) // a writer without deadlines cannot block
		default:
			check.Reset(crowdedWrite)
		}
	})
	mu.Unlock()
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		check.Stop()
		check = nil
	}()
	return w.ResponseWriter.Write(p)
}

func (w yieldingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
