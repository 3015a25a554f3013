// Deaf runs in a guest. With one address it binds an RDS socket there and never reads it. With two,
// it sends from the first to the second until the kernel refuses with ENOBUFS. It ends after five minutes.
//
//	deaf LOCAL:PORT [REMOTE:PORT]
package main

import (
	"errors"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const lifetime = 5 * time.Minute

func address(text string) *unix.SockaddrInet4 {
	a := netip.MustParseAddrPort(text)
	return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
}

func main() {
	fd, err := unix.Socket(unix.AF_RDS, unix.SOCK_SEQPACKET, 0)
	if err == nil {
		err = errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 8192), unix.Bind(fd, address(os.Args[1])))
	}
	if err != nil {
		log.Fatal(err)
	}
	if len(os.Args) == 2 {
		fmt.Println("bound as", os.Getpid())
		time.Sleep(lifetime)
		return
	}
	for start := time.Now(); time.Since(start) < lifetime; time.Sleep(50 * time.Millisecond) {
		if err := unix.Sendto(fd, make([]byte, 1024), unix.MSG_DONTWAIT, address(os.Args[2])); errors.Is(err, unix.ENOBUFS) {
			return
		}
	}
	log.Fatal("the kernel never refused")
}
