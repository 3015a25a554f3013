package stall

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	lagBeat = 250 * time.Millisecond
	// LongWait is the least wait for a core that counts. Threads that merely share one wait for less.
	LongWait = 20 * time.Millisecond
	// maxLags covers several minutes of unbroken starvation.
	maxLags = 1024
)

// Lag is how long a process had work and no core.
type Lag struct {
	Longest time.Duration `json:"longest_ns"`
	Total   time.Duration `json:"total_ns"`
}

// CPUWatch notices a process that is starved of processor time. Such a process still runs now and
// then, and a timer of one thread can be on time while another waits for seconds, so it asks the
// scheduler about every thread. It costs nothing unless it is used for a beat. Its zero value is ready.
type CPUWatch struct {
	// Threads replaces the scheduler's statistics, for tests.
	Threads func(pids []int) map[int]ThreadWait

	mu      sync.Mutex
	users   int
	timer   *time.Timer
	due     time.Time
	helpers []int
	threads map[int]ThreadWait // nil until the first look
	looked  time.Time
	lags    []lagAt
}

// ThreadWait is the time that a thread has spent in run queues, and its turns on a core.
type ThreadWait struct {
	Waited time.Duration
	Turns  int64
}

type lagAt struct {
	Lag
	at time.Time
}

// Start watches until release is called. A test whose figures a short wait would change asks for precise.
func (w *CPUWatch) Start(precise bool) (sofar func() Lag, release func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users++; w.users == 1 {
		w.threads, w.lags, w.due = nil, nil, time.Now().Add(lagBeat)
		w.timer = time.AfterFunc(lagBeat, w.tick)
	}
	if precise {
		w.look()
	}
	start := time.Now()
	return func() Lag { return w.since(start) }, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.users--; w.users == 0 {
			w.timer.Stop()
		}
	}
}

// Follow counts a helper process's threads too, until stop is called.
func (w *CPUWatch) Follow(pid int) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.helpers = append(w.helpers, pid)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.helpers = slices.DeleteFunc(w.helpers, func(p int) bool { return p == pid })
	}
}

func (w *CPUWatch) tick() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users > 0 {
		w.look()
	}
}

func (w *CPUWatch) since(start time.Time) (sum Lag) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// No long wait fits between two looks that are closer than that.
	if w.users > 0 && (time.Now().After(w.due) || (w.threads != nil && time.Since(w.looked) >= LongWait)) {
		w.look()
	}
	for _, l := range w.lags {
		if l.at.After(start) {
			sum = Lag{max(sum.Longest, l.Longest), sum.Total + l.Total}
		}
	}
	return sum
}

// look notes the worst that any thread has met since the last look.
func (w *CPUWatch) look() {
	read, now := w.Threads, time.Now()
	if read == nil {
		read = readThreads
	}
	var worst Lag
	if late := now.Sub(w.due); late >= LongWait { // all that a kernel without the statistics shows
		worst = Lag{late, late}
	}
	threads := read(append([]int{os.Getpid()}, w.helpers...))
	for id, is := range threads {
		was := w.threads[id]
		waited := is.Waited - was.Waited
		// A wait is booked when it ends, so more than the time between the looks was all one wait.
		longest := max(waited/time.Duration(max(1, is.Turns-was.Turns)), waited-time.Since(w.looked))
		if w.threads != nil && longest >= LongWait {
			worst = Lag{max(worst.Longest, longest), max(worst.Total, waited)}
		}
	}
	if worst.Total > 0 {
		w.lags = append(w.lags[max(0, len(w.lags)+1-maxLags):], lagAt{worst, now})
	}
	w.threads, w.looked, w.due = threads, now, now.Add(lagBeat)
	w.timer.Reset(lagBeat)
}

func readThreads(pids []int) map[int]ThreadWait {
	threads := map[int]ThreadWait{}
	for _, pid := range pids {
		dir := fmt.Sprintf("/proc/%d/task/", pid)
		entries, _ := os.ReadDir(dir) // a process or a thread may have just ended
		for _, entry := range entries {
			text, _ := os.ReadFile(dir + entry.Name() + "/schedstat")
			var ran, waited, turns int64
			if _, err := fmt.Sscan(string(text), &ran, &waited, &turns); err == nil {
				id, _ := strconv.Atoi(entry.Name())
				threads[id] = ThreadWait{time.Duration(waited), turns}
			}
		}
	}
	return threads
}
