package ibverbs

import "fmt"

// Status is how a work request completed.
type Status int

// The statuses that are told apart.
const (
	Success       Status = 0
	Flushed       Status = 5
	RetryExceeded Status = 12
)

var statusWords = map[Status]string{
	0:  "success",
	1:  "local length error (a message larger than its receive buffer)",
	2:  "local QP operation error (the adapter refused the request, or a firewall on the sending host dropped it)",
	4:  "local protection error",
	5:  "work request flushed (the QP had already failed, or its device is going away)",
	6:  "memory window bind error",
	7:  "bad response (a malformed or unexpected reply)",
	8:  "local access error",
	9:  "remote invalid request (the other end refused the operation, its size or the MTU)",
	10: "remote access error (a stale key, as after a restart of the other end)",
	11: "remote operation error (the other end's adapter failed)",
	12: "retries exceeded (no acknowledgement came)",
	13: "receiver not ready, retries exceeded",
	16: "remote abort",
	19: "fatal error",
	20: "response timeout",
	21: "general error",
}

func (s Status) String() string {
	if words, ok := statusWords[s]; ok {
		return words
	}
	return fmt.Sprintf("status %d", int(s))
}
