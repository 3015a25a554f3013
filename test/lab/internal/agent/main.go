// Command agent runs inside a lab guest, and runs the scripts that arrive on the port named by its argument.
package main

import (
	"encoding/gob"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/test/lab/internal/wire"
)

type agent struct {
	sendMu sync.Mutex
	events *gob.Encoder

	groups sync.Map // job number to process group, while the job runs
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: agent PORT")
	}
	port, err := os.OpenFile(os.Args[1], os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	a := &agent{events: gob.NewEncoder(port)}
	a.send(wire.Event{Kind: wire.Ready})
	for requests := gob.NewDecoder(port); ; {
		var request wire.Request
		if err := requests.Decode(&request); err != nil {
			log.Fatal(err)
		}
		if request.Signal != 0 {
			a.signal(request)
		} else if err := a.start(request); err != nil {
			a.send(wire.Event{Job: request.Job, Kind: wire.Failed, Data: []byte(err.Error())})
		}
	}
}

func (a *agent) send(event wire.Event) {
	a.sendMu.Lock()
	defer a.sendMu.Unlock()
	if err := a.events.Encode(event); err != nil {
		log.Fatal(err)
	}
}

func (a *agent) signal(request wire.Request) {
	if group, ok := a.groups.Load(request.Job); ok {
		_ = syscall.Kill(-group.(int), request.Signal) // it may just have ended
		a.send(wire.Event{Job: request.Job, Kind: wire.Signalled})
	}
}

func (a *agent) start(request wire.Request) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	cmd := exec.Command("/bin/bash", "-ec", request.Script)
	cmd.Stdout, cmd.Stderr = writer, writer
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return errors.Join(err, reader.Close())
	}
	a.groups.Store(request.Job, cmd.Process.Pid)
	a.send(wire.Event{Job: request.Job, Kind: wire.Started, PID: cmd.Process.Pid})
	go a.follow(request.Job, cmd, reader)
	return nil
}

// follow reports a job's output and its end. The job ends with its shell, though
// a background child may keep the pipe open for much longer.
func (a *agent) follow(job uint64, cmd *exec.Cmd, pipe *os.File) {
	defer pipe.Close()
	out := output{a, job}
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(out, pipe)
	}()
	_ = cmd.Wait() // the status is read below
	a.groups.Delete(job)

	_ = pipe.SetReadDeadline(time.Now())
	<-copied
	_ = pipe.SetReadDeadline(time.Time{})
	_, _ = io.CopyN(out, pipe, unread(pipe))

	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	a.send(wire.Event{Job: job, Kind: wire.Exited, Code: code})
	_, _ = io.Copy(io.Discard, pipe) // spares background children a SIGPIPE
}

// unread returns how many bytes wait in a pipe.
func unread(pipe *os.File) int64 {
	var n int
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.TIOCINQ) })
	}
	return int64(n)
}

type output struct {
	agent *agent
	job   uint64
}

func (o output) Write(data []byte) (int, error) {
	o.agent.send(wire.Event{Job: o.job, Kind: wire.Output, Data: data})
	return len(data), nil
}
