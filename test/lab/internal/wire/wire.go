// Package wire holds the messages between the lab and the agent in each guest.
// They travel gob-encoded over a virtio serial port, which no network fault can cut.
package wire

import "syscall"

// Request starts a script as job number Job, or, where Signal is set, signals that job's process group.
type Request struct {
	Job    uint64
	Script string
	Signal syscall.Signal
}

// Kind says what an Event reports.
type Kind int

// A job sends Started, any number of Output, and Exited; or Failed alone.
// Each signal is answered by Signalled, unless the job has sent Exited.
const (
	Ready Kind = iota // the agent's first message, of no job
	Started
	Output
	Signalled
	Exited
	Failed
)

// Event is news of a job.
type Event struct {
	Job  uint64
	Kind Kind
	PID  int    // Started
	Data []byte // Output, and the cause for Failed
	Code int    // Exited: the exit code, or 128 plus the signal
}
