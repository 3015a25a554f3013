package web

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// unread is a reply whose client reads nothing.
type unread struct {
	*httptest.ResponseRecorder
	expired chan struct{}
}

func (u unread) Write([]byte) (int, error) {
	<-u.expired
	return 0, os.ErrDeadlineExceeded
}

func (u unread) SetWriteDeadline(time.Time) error {
	close(u.expired)
	return nil
}

func TestAClientThatDoesNotReadLosesItsTurnOnlyToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := newTurns(1).of(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("reply")) })
		request := httptest.NewRequest(http.MethodGet, "/", nil)
		slow := unread{httptest.NewRecorder(), make(chan struct{})}
		go handler(slow, request)
		time.Sleep(10*crowdedWrite + time.Millisecond)
		select {
		case <-slow.expired:
			t.Fatal("it was given up while nobody waited")
		default:
		}
		start, next := time.Now(), httptest.NewRecorder()
		handler(next, request)
		if waited := time.Since(start); waited == 0 || waited > crowdedWrite || next.Body.String() != "reply" {
			t.Errorf("the next waited %s for %q", waited, next.Body)
		}
	})
}
