//go:build cgo

package loop

import (
	"context"
	"os"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fabric-exporter/fabric_exporter/probe/spec"
)

func TestANodeGivesItsCoresAndItsMemory(t *testing.T) {
	if _, err := os.Stat("/sys/devices/system/node/node0"); err != nil {
		t.Skip("this kernel knows no NUMA nodes")
	}
	if cores := (Placement{Node: 0}).cores(); len(cores) == 0 || len(Placement{Node: 4000}.cores()) != 0 {
		t.Errorf("node 0 has the cores %v", cores)
	}
	for node, want := range map[int]int32{0: 1, AnyNode: 0} { // MPOL_PREFERRED and MPOL_DEFAULT
		buffer, err := NewBuffer(1<<16, node)
		if err != nil {
			t.Fatal(err)
		}
		defer buffer.Close()
		const ofAddress = 2
		var policy int32
		if _, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0, uintptr(buffer.Pointer()), ofAddress, 0); errno != 0 {
			t.Skip("memory policies are forbidden here:", errno)
		}
		if policy != want {
			t.Errorf("for node %d the policy is %d, want %d", node, policy, want)
		}
	}
}

func TestAPinnedThreadIsGivenBackAsItWas(t *testing.T) {
	var before, during unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		t.Fatal(err)
	}
	cpu := 0
	for !before.IsSet(cpu) {
		cpu++
	}
	thread := 0
	if _, err := onThread(Placement{CPU: spec.Some(cpu)}, func() { thread, _ = unix.Gettid(), unix.SchedGetaffinity(0, &during) }); err != nil {
		t.Fatal(err)
	}
	var after unix.CPUSet
	if err := unix.SchedGetaffinity(thread, &after); err != nil || during.Count() != 1 || !during.IsSet(cpu) || after != before {
		t.Errorf("%d cores during the loop, and %d of %d after it: %v", during.Count(), after.Count(), before.Count(), err)
	}
}

func TestTicksAreTrueTime(t *testing.T) {
	l, err := New(Bounds{Duration: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	// Run sets the deadline from the loop's clock, so two runs give that clock's reading of the time between them.
	read := func() time.Duration {
		var most time.Duration // being interrupted can only lower it
		for range 20 {
			if _, err := l.Run(ctx, Placement{Node: AnyNode}, func() {}); err != nil {
				t.Fatal(err)
			}
			most = max(most, l.Duration(uint64(l.c.deadline)))
		}
		return most
	}
	first := read()
	time.Sleep(300 * time.Millisecond)
	if drift := (read() - first).Abs(); drift > 300*time.Microsecond {
		t.Errorf("the two clocks drifted %s apart in 300 ms", drift)
	}
}
