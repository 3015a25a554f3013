// Package status_test drives the status page and the fleet page in Chromium.
package status_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/fabric-exporter/fabric_exporter/test/short"
)

var pictures = flag.String("pictures", "", "a folder to write screenshots to")

// patience bounds every wait. Only a failing test uses it up.
const patience = time.Minute

// chromium is the one browser that all tests open their tabs in.
var chromium context.Context

func TestMain(m *testing.M) {
	if short.SkipsPackage() {
		return
	}
	stop, err := startChromium()
	if err != nil {
		fmt.Fprintf(os.Stderr, "Chromium does not start, and `make deps-test` installs it: %v\n", err)
		os.Exit(1)
	}
	defer stop()
	m.Run()
}

func startChromium() (stop func(), err error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	allocator, free := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(patience), chromedp.DisableGPU, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-lcd-text", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*"))...)
	var cancel func()
	chromium, cancel = chromedp.NewContext(allocator)
	stop = func() {
		cancel()
		free()
	}
	if err := chromedp.Do(chromium); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

type tab struct {
	t   *testing.T
	ctx context.Context
}

// open fails the test on a script's exception, and on a breach of the page's security policy.
func open(t *testing.T, url string) tab {
	t.Helper()
	ctx, cancel := chromedp.NewContext(chromium)
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1200, 600))
	var reader sync.WaitGroup
	messages := chromedp.Console(ctx)
	reader.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.Type == "error" && m.Source != "network" || m.IsException() {
				t.Errorf("the console says: %v", m)
			}
		}
	})
	t.Cleanup(func() {
		cancel()
		reader.Wait()
	})
	b.scheme("light")
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	timer := time.AfterFunc(patience, func() { _ = chromedp.Cancel(b.ctx) }) // Do then fails
	defer timer.Stop()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) scheme(name string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: name}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func eval[T any](b tab, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (b tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// shows waits until what is visible under a selector has all the parts.
func (b tab) shows(selector string, parts ...string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		text := eval[string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join()", selector))
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s shows %q, and not all of %q", selector, text, parts)
		}
	}
}

// fits wants no sideways scrolling of the page as a whole.
func (b tab) fits() {
	b.t.Helper()
	if over := eval[int](b, "document.documentElement.scrollWidth - document.documentElement.clientWidth"); over > 0 {
		b.t.Errorf("the page is %d pixels too wide", over)
	}
}

// picture writes NAME.png and NAME-dark.png, if -pictures asks for them.
func (b tab) picture(name string) {
	b.t.Helper()
	if *pictures == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		b.scheme(scheme)
		shot, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			shot, err = shrink(shot)
		}
		if err == nil {
			err = os.WriteFile(filepath.Join(*pictures, strings.TrimSuffix(name+"-"+scheme, "-light")+".png"), shot, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}

// shrink keeps a PNG's commonest colours, apart from those that are close to a commoner one.
func shrink(shot []byte) ([]byte, error) {
	full, err := png.Decode(bytes.NewReader(shot))
	if err != nil {
		return nil, err
	}
	bounds, uses := full.Bounds(), map[color.Color]int{}
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			uses[full.At(x, y)]++
		}
	}
	colours := slices.SortedFunc(maps.Keys(uses), func(a, b color.Color) int { return uses[b] - uses[a] })
	taken := map[[3]uint32]bool{}
	colours = append(colours[:16:16], slices.DeleteFunc(colours[16:], func(c color.Color) bool {
		r, g, b, _ := c.RGBA()
		cube := [3]uint32{r >> 12, g >> 12, b >> 12}
		defer func() { taken[cube] = true }()
		return taken[cube]
	})...)
	small := image.NewPaletted(bounds, colours[:min(len(colours), 256)])
	draw.Draw(small, bounds, full, image.Point{}, draw.Src)
	var out bytes.Buffer
	err = (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&out, small)
	return out.Bytes(), err
}
