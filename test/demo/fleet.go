package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/fabric-exporter/fabric_exporter/test/lab"
)

// fleet is the fleet command. It runs outside the lab, so that its page's links to the hosts work in a browser.
type fleet struct {
	address, dir string
	cmd          *exec.Cmd
}

var listening = regexp.MustCompile(`Listening on.*address=(\S+)`)

func startFleet(program string, guests []*lab.Guest) (_ *fleet, err error) {
	f := &fleet{}
	f.dir, err = os.MkdirTemp("", "fabric-demo")
	if err != nil {
		return nil, err
	}
	names := filepath.Join(f.dir, "routers.csv")
	f.cmd = exec.Command(program, "fleet", "--interval", "1s", "--routers.file", names, "--no-routers.reverse-dns", "--web.listen-address", "127.0.0.1:0")
	for _, g := range guests {
		f.cmd.Args = append(f.cmd.Args, "--peer", strings.TrimPrefix(g.URL(), "http://"))
	}
	f.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	log, err := f.cmd.StderrPipe()
	if err = errors.Join(err, os.WriteFile(names, []byte(lab.RouterNames()), 0o600)); err == nil {
		err = f.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(f.dir))
	}
	var said strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); fmt.Fprintln(&said, lines.Text()) {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			f.address = match[1]
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return f, nil
		}
	}
	return nil, errors.Join(fmt.Errorf("the fleet command has not started:\n%s", &said), f.close())
}

func (f *fleet) close() error {
	_ = f.cmd.Process.Kill() // it may have ended
	_ = f.cmd.Wait()         // which reports the kill
	return os.RemoveAll(f.dir)
}

// breakLink has one direction of a cable between two routers drop everything. It takes the one that most flows cross.
func (d *demo) breakLink(ctx context.Context) (link lab.RouterLink, undo lab.Undo, err error) {
	paths, err := d.lab.Guest("a").Run(ctx, "curl -sf http://a:19879/api/v1/flows http://b:19879/api/v1/flows")
	if err != nil {
		return link, nil, err
	}
	most := -1
	for _, l := range lab.RouterLinks() {
		if flows := strings.Count(paths, " "+l.Ingress.String()+" "); l.From == "leaf1" && flows > most {
			link, most = l, flows
		}
	}
	undo, err = d.routers.Drop(ctx, link, 100, 0)
	d.say("The link %s now drops every packet.", link)
	return link, undo, err
}

// showLink breaks a link, waits until it is named, and mends it.
func (d *demo) showLink(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d.say("\nTwo leaves and two spines of Linux routers join the second ports of a and b.")
	if _, err := d.monitor.Await(ctx, fmt.Sprintf(`fabric_fleet_flows{traced="true"} == %d`, routedLegs)); err != nil {
		return fmt.Errorf("not all flows are traced: %w", err)
	}
	link, undo, err := d.breakLink(ctx)
	if err != nil {
		return err
	}
	named, err := d.monitor.Await(ctx, fmt.Sprintf(`fabric_link_fault{from=%q,from_port=%q,to=%q,to_port=%q}`, link.From, link.FromPort, link.To, link.ToPort))
	if err != nil {
		return fmt.Errorf("%s is not named: %w", link, err)
	}
	d.print("fabric_link_fault", named)
	d.say("\nThe fleet page, at http://%s/, names it too. The link is now mended.", d.fleet.address)
	if err := undo(ctx); err != nil {
		return err
	}
	_, err = d.monitor.Await(ctx, "absent(fabric_link_fault)")
	return err
}
