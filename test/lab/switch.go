package lab

import (
	"bytes"
	"net"
	"os"
	"sync"
	"syscall"
)

const (
	ethernetHeader = 14
	switchQueue    = 4096 // frames that wait for one guest; more are dropped
)

// ethernetSwitch is one rail: a learning switch that keeps frames in order, which QEMU's own hub does not.
type ethernetSwitch struct {
	ports   []switchPort
	learned sync.Map // MAC address to port number
	closed  chan struct{}
	workers sync.WaitGroup
}

type switchPort struct {
	conn  net.Conn
	plug  *os.File // the guest's end: one frame in each datagram
	queue chan []byte
}

func newSwitch(ports int) (*ethernetSwitch, error) {
	s := &ethernetSwitch{closed: make(chan struct{})}
	for range ports {
		conn, plug, err := socketPair(syscall.SOCK_DGRAM)
		if err != nil {
			s.close()
			return nil, err
		}
		s.ports = append(s.ports, switchPort{conn, plug, make(chan []byte, switchQueue)})
	}
	for number, port := range s.ports {
		s.workers.Go(func() { s.receive(number) })
		s.workers.Go(func() { s.transmit(port) })
	}
	return s, nil
}

func (s *ethernetSwitch) receive(from int) {
	buffer := make([]byte, 1<<16+ethernetHeader)
	for {
		n, err := s.ports[from].conn.Read(buffer)
		if err != nil {
			return
		}
		if n < ethernetHeader {
			continue
		}
		frame := bytes.Clone(buffer[:n])
		s.learned.Store([6]byte(frame[6:]), from)
		to, known := s.learned.Load([6]byte(frame))
		for number, port := range s.ports {
			if number == from || (known && to != number) {
				continue
			}
			select {
			case port.queue <- frame:
			default:
			}
		}
	}
}

func (s *ethernetSwitch) transmit(port switchPort) {
	for {
		select {
		case frame := <-port.queue:
			_, _ = port.conn.Write(frame) // a guest that is off loses it
		case <-s.closed:
			return
		}
	}
}

func (s *ethernetSwitch) close() {
	close(s.closed)
	for _, port := range s.ports {
		port.conn.Close()
		port.plug.Close()
	}
	s.workers.Wait()
}

// socketPair returns our end of a connection, and the end for QEMU to inherit. It has no path that others could open.
func socketPair(kind int) (net.Conn, *os.File, error) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, kind|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "lab"), os.NewFile(uintptr(fds[1]), "qemu")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}
