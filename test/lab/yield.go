package lab

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// YieldToNetwork has the guest's later programs run only when its kernel has nothing to do, and its
// processors only when this machine has nothing else. A program that polls then holds up no packet.
// It lasts as long as the guest, and starves the guest on a busy machine.
func (g *Guest) YieldToNetwork(ctx context.Context) error {
	if _, err := g.Run(ctx, "echo 0 >/proc/sys/kernel/sched_autogroup_enabled; chrt --all-tasks --idle --pid 0 $PPID"); err != nil {
		return err
	}
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", g.qemu.Pid))
	used := map[int]uint64{}
	for _, file := range files {
		var thread int
		var nanos uint64
		text, _ := os.ReadFile(file) // a helper thread may just have ended
		if _, err := fmt.Sscan(filepath.Base(filepath.Dir(file))+" "+string(text), &thread, &nanos); err == nil {
			used[thread] = nanos
		}
	}
	if len(used) < g.lab.opts.CPUs {
		return fmt.Errorf("guest %s: cannot read the times of QEMU's threads", g.Name())
	}
	// The boot has made the processors QEMU's busiest threads.
	threads := slices.SortedFunc(maps.Keys(used), func(a, b int) int { return cmp.Compare(used[b], used[a]) })
	for _, thread := range threads[:g.lab.opts.CPUs] {
		if err := unix.SchedSetAttr(thread, &unix.SchedAttr{Policy: unix.SCHED_IDLE}, 0); err != nil {
			return fmt.Errorf("guest %s: lowering a processor's priority: %w", g.Name(), err)
		}
	}
	return nil
}
