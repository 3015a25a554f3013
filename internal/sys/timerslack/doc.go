// Package timerslack lets the kernel end this process's sleeps up to 1 ms late, unless it was started with a slack of its own.
// Only a command imports it.
//
// Whenever a packet wakes the daemon, the runtime's monitor thread starts to look round every 20 µs. With the slack
// it does so once. Nothing that is measured waits for a timer.
package timerslack
