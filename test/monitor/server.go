package monitor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"syscall"
	"time"
)

// server is a child process that has chosen its own port.
type server struct {
	address string
	process *os.Process
	done    chan struct{}
}

var listening = regexp.MustCompile(`msg="Listening on" address=(127\.0\.0\.1:[1-9]\d*)\n`)

func startServer(ctx context.Context, dir, program string, args ...string) (*server, error) {
	log, err := os.Create(filepath.Join(dir, program+".log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, append(args, "--web.listen-address=127.0.0.1:0")...)
	cmd.Stderr, cmd.SysProcAttr = log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	s, started := &server{done: make(chan struct{})}, make(chan error)
	go func() {
		defer close(s.done)
		// The kernel sends Pdeathsig when the thread that forked ends, so that thread has to stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // it ends by our signal, or its log says why
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start Debian's %s: %w", program, err)
	}
	s.process = cmd.Process

	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		output, _ := os.ReadFile(log.Name()) // an unreadable log ends in the timeout
		if match := listening.FindSubmatch(output); match != nil {
			s.address = string(match[1])
			if _, err := get(ctx, s.url()+"/-/ready"); err == nil {
				return s, nil
			}
		}
		select {
		case <-s.done:
			output, _ = os.ReadFile(log.Name())
			return nil, fmt.Errorf("%s ended at its start:\n%s", program, output)
		case <-ctx.Done():
			s.stop()
			return nil, fmt.Errorf("wait for %s: %w\n%s", program, ctx.Err(), output)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (s *server) url() string { return "http://" + s.address }

// stop kills, since the data is thrown away.
func (s *server) stop() {
	if s != nil {
		_ = s.process.Kill() // it may have ended
		<-s.done
	}
}
