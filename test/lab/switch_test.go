package lab

import (
	"bytes"
	"net"
	"testing"
	"time"
)

func TestSwitchLearnsAndKeepsOrder(t *testing.T) {
	s, err := newSwitch(3)
	if err != nil {
		t.Fatal(err)
	}
	defer s.close()
	var hosts []net.Conn
	for _, port := range s.ports {
		conn, err := net.FileConn(port.plug)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		hosts = append(hosts, conn)
	}
	const everyone = 0xff
	send := func(from, to byte, serial int) []byte {
		frame := append(bytes.Repeat([]byte{to}, 6), bytes.Repeat([]byte{from}, 6)...)
		frame = append(frame, 8, 0, byte(serial>>8), byte(serial))
		if _, err := hosts[from].Write(frame); err != nil {
			t.Fatal(err)
		}
		return frame
	}
	expect := func(host int, want []byte) {
		t.Helper()
		got := make([]byte, 100)
		n, err := hosts[host].Read(got)
		if err != nil || !bytes.Equal(got[:n], want) {
			t.Fatalf("host %d got % x (%v), want % x", host, got[:n], err, want)
		}
	}

	hello := send(0, everyone, 0)
	expect(1, hello)
	expect(2, hello)

	var frames [][]byte
	for serial := range 1000 {
		frames = append(frames, send(1, 0, serial))
	}
	last := send(1, everyone, 0)
	expect(2, last) // and none of the frames for host 0 before it
	for _, frame := range append(frames, last) {
		expect(0, frame)
	}
}
