package lab

import (
	"context"
	"testing"
	"time"
)

// stepTimeout bounds each Must call, so that a hang fails one test with its cause and not the whole package.
const stepTimeout = 3 * time.Minute

// New starts a lab that closes when the test ends. A lab that cannot start fails the test: it never skips.
func New(t testing.TB, opts Options) *Lab {
	t.Helper()
	l, err := Start(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, g := range l.guests {
				t.Logf("console of guest %s:\n%s", g.Name(), g.Console())
			}
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

// step does not use the test's context, which has ended by the time that cleanups run.
func step(t testing.TB, do func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), stepTimeout)
	defer cancel()
	if err := do(ctx); err != nil {
		t.Fatal(err)
	}
}

func must[T any](t testing.TB, get func(context.Context) (T, error)) (value T) {
	t.Helper()
	step(t, func(ctx context.Context) (err error) {
		value, err = get(ctx)
		return err
	})
	return value
}

// MustPut is Put, and ends the test on an error.
func (l *Lab) MustPut(t testing.TB, file string) {
	t.Helper()
	step(t, func(ctx context.Context) error { return l.Put(ctx, file) })
}

// MustRun is Run, and ends the test unless the script exits with 0.
func (g *Guest) MustRun(t testing.TB, script string) string {
	t.Helper()
	return must(t, func(ctx context.Context) (string, error) { return g.Run(ctx, script) })
}

// MustWriteFile writes a text file that all can read, and ends the test on an error.
func (g *Guest) MustWriteFile(t testing.TB, path, text string) {
	t.Helper()
	step(t, func(ctx context.Context) error { return g.WriteFile(ctx, path, []byte(text), 0o644) })
}

// MustStart starts a script that is stopped when the test ends. A test that failed logs its output.
func (g *Guest) MustStart(t testing.TB, script string) *Process {
	t.Helper()
	p := must(t, func(ctx context.Context) (*Process, error) { return g.Start(ctx, script) })
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("output of %q on guest %s:\n%s", script, g.Name(), p.Output())
		}
		step(t, p.Stop)
	})
	return p
}

// MustInject injects a fault that is mended when the test ends, or sooner by the function that it returns.
func (g *Guest) MustInject(t testing.TB, rail int, fault Fault) (mend func()) {
	t.Helper()
	undo := must(t, func(ctx context.Context) (Undo, error) { return g.Inject(ctx, rail, fault) })
	mend = func() { step(t, undo) }
	t.Cleanup(mend)
	return mend
}

// MustHWCounters is HWCounters, and ends the test on an error.
func (g *Guest) MustHWCounters(t testing.TB, rail int) map[string]uint64 {
	t.Helper()
	return must(t, func(ctx context.Context) (map[string]uint64, error) { return g.HWCounters(ctx, rail) })
}

// MustResources is Resources, and ends the test on an error.
func (g *Guest) MustResources(t testing.TB, rail int) Resources {
	t.Helper()
	return must(t, func(ctx context.Context) (Resources, error) { return g.Resources(ctx, rail) })
}

// MustCountDSCP is CountDSCP until the test ends. It returns a function that reads the count.
func (g *Guest) MustCountDSCP(t testing.TB, rail int, dscp uint8) (packets func() uint64) {
	t.Helper()
	c := must(t, func(ctx context.Context) (*Counter, error) { return g.CountDSCP(ctx, rail, dscp) })
	t.Cleanup(func() { step(t, c.Close) })
	return func() uint64 { return must(t, c.Packets) }
}
