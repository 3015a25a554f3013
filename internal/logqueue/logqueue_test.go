package logqueue

import (
	"bufio"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachLineIsWrittenInOrderOrCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines = 20_000
		reader, writer := io.Pipe()
		q := New(writer)
		for i := range lines {
			fmt.Fprintf(q, "%099d\n", i)
		}
		go func() {
			q.Close(time.Second)
			writer.Close()
		}()
		written, last := uint64(0), ""
		for scanner := bufio.NewScanner(reader); scanner.Scan(); written++ {
			if scanner.Text() <= last {
				t.Fatalf("%s follows %s", scanner.Text(), last)
			}
			last = scanner.Text()
		}
		if q.Dropped() == 0 || written+q.Dropped() != lines {
			t.Errorf("%d lines are written and %d dropped", written, q.Dropped())
		}
	})
}
