package discovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/fabric-exporter/fabric_exporter/internal/config"
	"github.com/fabric-exporter/fabric_exporter/probe/spec"
	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func sources(t *testing.T, dir, text string) config.Peers {
	t.Helper()
	c, err := config.Parse(filepath.Join(dir, "c.yml"), []byte("peers: "+text))
	must(t, err)
	return c.Peers
}

func watch(t *testing.T, o Options, peers config.Peers) *Watcher {
	w := NewWatcher(o, nil, func() {})
	t.Cleanup(w.Close)
	w.Apply(peers)
	return w
}

// check wants no failure if problem is empty.
func check(t *testing.T, list List, peers, problem string) {
	t.Helper()
	var errs []error
	for _, s := range list.Sources {
		errs = append(errs, s.Err)
	}
	err := errors.Join(errs...)
	if got := format(list.Peers); got != peers || (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
		t.Errorf("got %q, %v; want %q, %q", got, err, peers, problem)
	}
}

func after(t *testing.T, d time.Duration, w *Watcher, peers, problem string) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	check(t, w.List(), peers, problem)
}

func TestFilesAreWatched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		root := t.TempDir()
		dir := filepath.Join(root, "peers")
		must(t, os.MkdirAll(filepath.Join(dir, "folder"), 0o700))
		write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
		write("1.json", `[{"targets": ["a"], "labels": {"rack": "r1"}}]`)
		write("2", "a rack=r2 role=x\nb\n")
		write(".2.swp", "?")
		write("2~", "?")
		w := watch(t, Options{}, sources(t, root, "{static: a, files: peers/*}"))
		const a = "a[rack:r1 role:x]"
		after(t, 0, w, a+" b", "")

		write("2", "c\n") // cut off between two lines
		after(t, time.Second, w, a+" b", "")
		write("2", "c\na role=x\nb\n")
		after(t, time.Second, w, a+" b", "")
		after(t, time.Second, w, a+" c b", "")

		write("1.json", `[{"targ`)
		write("2", "a role=x\nd")
		after(t, 10*time.Second, w, a+" d", "1.json:1: not valid JSON")
		if h := w.List().Sources[1]; h.Failures != 1 || h.Targets != 3 || h.Kind != Files {
			t.Errorf("health: %+v", h)
		}
		must(t, os.Remove(filepath.Join(dir, "1.json")))
		after(t, 2*time.Second, w, "a[role:x] d", "")

		write("2", "")
		after(t, 2*time.Second, w, "a[role:x] d", "2 is empty")
		must(t, os.Rename(dir, dir+".away"))
		after(t, 5*time.Second, w, "a[role:x] d", "no such file")
		must(t, os.Rename(dir+".away", dir))
		write("2", "[]")
		after(t, 2*time.Second, w, "a", "")
	})
}

func TestNamedFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		path := filepath.Join(dir, "hosts")
		w := watch(t, Options{}, sources(t, dir, "{files: hosts}"))
		after(t, 0, w, "", "no such file")
		must(t, os.WriteFile(path, []byte("a"), 0o600))
		after(t, 2*time.Second, w, "a", "")
		must(t, os.Truncate(path, int64(maxListSize)+1))
		after(t, 2*time.Second, w, "a", "hosts: it is over the limit of 32MiB")
		must(t, os.Remove(path))
		after(t, 5*time.Second, w, "a", "no such file")
		must(t, os.Mkdir(path, 0o700))
		after(t, 2*time.Second, w, "a", "not a regular file")
	})
}

// zone answers after a second.
type zone struct{ records sync.Map }

func (z *zone) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	return answer[netip.Addr](z, host)
}

func (z *zone) LookupSRV(_ context.Context, _, _, name string) (string, []*net.SRV, error) {
	records, err := answer[*net.SRV](z, name)
	return name, records, err
}

func answer[T any](z *zone, name string) ([]T, error) {
	stored, _ := z.records.Load(name)
	if records, ok := stored.([]T); ok {
		time.Sleep(time.Second)
		return records, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

func addresses(texts ...string) (addrs []netip.Addr) {
	for _, text := range texts {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs
}

func TestDNS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(time.Second) // for a last answer
		z := &zone{}
		z.records.Store("_f._tcp.x", []*net.SRV{{Target: "B.x.", Port: 9000}, {Target: ".", Port: 1}})
		z.records.Store("srv.x", []*net.SRV{{Target: "c.x.", Port: spec.DefaultPort}})
		w := watch(t, Options{Resolver: z}, sources(t, "", `{dns: ["a.x:9001", _f._tcp.x, srv.x]}`))
		defer w.Close()
		after(t, time.Second, w, "b.x:9000 c.x", "lookup a.x: no such host")
		z.records.Store("a.x", addresses("2001:db8::1", "::ffff:192.0.2.1"))
		after(t, 2*time.Second, w, "192.0.2.1:9001 [2001:db8::1]:9001 b.x:9000 c.x", "")
		z.records.Store("a.x", addresses("192.0.2.2"))
		z.records.Delete("srv.x")
		after(t, 31*time.Second, w, "192.0.2.2:9001 b.x:9000 c.x", "lookup srv.x")
	})
}

func TestReloadHoldsTheListUntilNewSourcesAreRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		z := &zone{}
		z.records.Store("a.x", addresses("192.0.2.1", "192.0.2.2"))
		w := watch(t, Options{Resolver: z}, sources(t, "", "{static: 192.0.2.1}"))
		w.Apply(sources(t, "", "{dns: a.x}"))
		after(t, 0, w, "192.0.2.1", "")
		after(t, time.Second, w, "192.0.2.1 192.0.2.2", "")
		z.records.Delete("a.x")
		w.Apply(sources(t, "", "{dns: a.x, static: b}"))
		after(t, 0, w, "b 192.0.2.1 192.0.2.2", "")
	})
}

func TestHTTP(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch r.URL.Query().Get("token") {
		case "hunter2-good":
			fmt.Fprintf(w, `[{"targets": ["a"], "labels": {"known": "%t"}}]`, password == "hunter2")
		case "hunter2-html":
			fmt.Fprint(w, "<html>")
		case "hunter2-loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	base := strings.Replace(server.URL, "//", "//me:hunter2@", 1) + "/?token=hunter2-"
	for token, problem := range map[string]string{"html": "not valid JSON", "loop": "in a loop", "down": "answered 503"} {
		list := Once(t.Context(), sources(t, "", fmt.Sprintf("{http: [%q, %q]}", base+"good", base+token)), Options{})
		check(t, list, "a[known:true]", problem)
		if s := list.Sources; s[0].Name == s[1].Name || strings.Contains(fmt.Sprint(s), "hunter2") {
			t.Errorf("sources: %v", s)
		}
	}
}

func TestRDSConnections(t *testing.T) {
	a := addresses("192.0.2.1", "192.0.2.2")
	rows := []rdsinfo.Connection{
		{Local: a[0], Remote: a[1], Transport: "infiniband", TOS: rdsinfo.Optional[uint8]{Value: 4, Valid: true}},
		{Local: a[0], Remote: a[1], Transport: "tcp"},
		{Local: a[0], Remote: a[1], Transport: "tcp"},
		{Local: a[0], Remote: a[0], Transport: "tcp"},
		{Local: a[0], Remote: a[1], Transport: "loopback"},
	}
	var failure error
	once := func() List {
		return Once(t.Context(), config.Peers{RDSConnections: true}, Options{Connections: func() ([]rdsinfo.Connection, error) { return rows, failure }})
	}
	list := once()
	check(t, list, "", "")
	if want := []Connection{{a[0], a[1], 0, spec.RDSOverTCP}, {a[0], a[1], 4, spec.RDSOverRDMA}}; !slices.Equal(list.Connections, want) {
		t.Errorf("got %v", list.Connections)
	}
	for remote := a[1]; len(rows) < 2*maxConnections; remote = remote.Next() {
		rows = append(rows, rdsinfo.Connection{Local: a[0], Remote: remote, Transport: "tcp"})
	}
	if list = once(); len(list.Connections) != maxConnections {
		t.Errorf("%d connections", len(list.Connections))
	}
	check(t, list, "", "only the first 1024")
	rows, failure = nil, rdsinfo.ErrNotLoaded
	check(t, once(), "", "")
	failure = rdsinfo.ErrTooLarge
	check(t, once(), "", "too large")
}

func TestHungSourceHidesNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		o := Options{Connections: func() ([]rdsinfo.Connection, error) { <-release; return nil, nil }}
		peers := sources(t, "", "{static: a, rds_connections: true}")
		w := watch(t, o, peers)
		after(t, 0, w, "a", "")
		after(t, time.Minute, w, "a", "has taken over 10s")
		w.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, Once(ctx, peers, o), "a", "deadline exceeded")
	})
}
