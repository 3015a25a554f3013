package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
	"github.com/fabric-exporter/fabric_exporter/internal/subnet"
)

func inventoryFileFlag(cmd *kingpin.CmdClause, path *string) {
	cmd.Flag("inventory.file", "The file that holds this host's neighbours and modules.").Default(inventory.DefaultFile).StringVar(path)
}

func registerInventory(cmd *kingpin.CmdClause) action {
	var (
		opts inventory.Options
		path string
	)
	inventoryFileFlag(cmd, &path)
	asJSON := cmd.Flag("json", "Print the inventory, and write no file.").Bool()
	every := cmd.Flag("every", "Keep running, and take an inventory this often.").PlaceHolder("DURATION").Duration()
	cmd.Flag("max-age", "How long the daemon uses an inventory before it counts as stale.").Default(inventory.DefaultMaxAge.String()).DurationVar(&opts.MaxAge)
	wanted := map[inventory.Detail]*bool{}
	detail := func(d inventory.Detail, help string) { wanted[d] = cmd.Flag(string(d), help).Default("true").Bool() }
	detail(inventory.LLDP, "Ask lldpd for the neighbours of Ethernet ports.")
	cmd.Flag("lldp.socket", "lldpd's socket. Default: where lldpcli looks.").PlaceHolder("FILE").StringVar(&opts.LLDPSocket)
	detail(inventory.InfiniBand, "Ask the neighbours of InfiniBand ports for their names and error counters.")
	detail(inventory.Modules, "Read the modules in Ethernet ports. It needs CAP_NET_ADMIN.")
	detail(inventory.ACS, "Read the ACS of the PCI bridges above each adapter. It needs CAP_SYS_ADMIN.")
	sysfsFlag(cmd, &opts.Sysfs)
	wholeSubnet := cmd.Flag("subnet", "Read the whole InfiniBand subnet instead, for fleet: its links, forwarding tables and switch counters. "+
		"One host is enough.").Bool()
	subnetPath := cmd.Flag("subnet.file", "The file that --subnet writes.").Default(subnet.DefaultFile).String()
	cmd.Flag("subnet.rate", "The most queries a second that --subnet sends. Reading a forwarding table counts as ten.").
		Default(strconv.Itoa(inventory.DefaultQueryRate)).IntVar(&opts.QueryRate)
	cmd.Action(func(*kingpin.ParseContext) error {
		switch {
		case *every != 0 && *every < time.Second:
			return errors.New("--every: give at least 1s")
		case opts.MaxAge <= *every:
			return errors.New("--max-age must be over 0, and longer than --every")
		case opts.QueryRate < 1:
			return errors.New("--subnet.rate: give at least 1")
		case *wholeSubnet && path != inventory.DefaultFile:
			return errors.New("--subnet writes another file: name it with --subnet.file")
		case *asJSON && *every != 0:
			return errors.New("give either --json or --every")
		}
		return nil
	})

	return func(ctx context.Context, e env) int {
		for d, on := range wanted {
			if !*on {
				opts.Skip = append(opts.Skip, d)
			}
		}
		taker := inventory.NewTaker(opts)
		run := hostInventory(e, taker, path)
		if *wholeSubnet {
			run = subnetInventory(e, taker, *subnetPath)
		}
		for first := true; ; first = false {
			file, summary := run.take(ctx)
			if ctx.Err() != nil && *every == 0 {
				return e.fail(exitFailed, errors.New("interrupted, so nothing was written"))
			} else if ctx.Err() != nil {
				return 0
			}
			if !first {
				summary = ""
			}
			if file != nil {
				if err := e.deliver(file, run.path, *asJSON, summary); err != nil {
					return e.fail(exitFailed, err)
				}
			} else if *every == 0 {
				return exitFailed
			}
			if *every == 0 {
				return 0
			}
			select {
			case <-ctx.Done():
				return 0
			case <-time.After(*every):
			}
		}
	}
}

// inventoryFile is that of a host, or of its subnets.
type inventoryFile interface {
	Encode() ([]byte, error)
	Write(path string) error
}

// inventoryRun takes one kind of inventory again and again.
type inventoryRun struct {
	path string
	// take prints the problems that are new. It returns no file if nothing could be read.
	take func(context.Context) (file inventoryFile, summary string)
}

func hostInventory(e env, taker *inventory.Taker, path string) inventoryRun {
	earlier, _ := inventory.Read(path) // a file that cannot be read is replaced
	var told []inventory.Problem
	return inventoryRun{path, func(ctx context.Context) (inventoryFile, string) {
		file := taker.Take(ctx, earlier, time.Now())
		for _, p := range file.Problems {
			if ctx.Err() == nil && !slices.Contains(told, p) {
				fmt.Fprintln(e.stderr, printable.Text(p.Text+" "+p.Fix))
			}
		}
		earlier, told = file, file.Problems
		var neighbours, modules int
		for _, p := range file.Ports {
			neighbours, modules = neighbours+len(p.Neighbours), modules+len(p.Modules)
		}
		return file, fmt.Sprintf("Ports: %d, neighbours: %d, modules: %d.", len(file.Ports), neighbours, modules)
	}}
}

func subnetInventory(e env, taker *inventory.Taker, path string) inventoryRun {
	earlier, _ := subnet.Read(path) // a file that cannot be read is replaced
	told := ""
	return inventoryRun{path, func(ctx context.Context) (inventoryFile, string) {
		file, read, err := taker.TakeSubnets(ctx, earlier)
		if err != nil && ctx.Err() == nil && err.Error() != told {
			e.fail(exitFailed, err)
		}
		told = fmt.Sprint(err)
		if read == 0 {
			return nil, ""
		}
		earlier = file
		var switches, links int
		for _, s := range file.Subnets {
			switches += len(s.Switches)
			for _, sw := range s.Switches {
				links += len(sw.Links)
			}
		}
		return file, fmt.Sprintf("Subnets: %d, switches: %d, cables between switches: %d.", len(file.Subnets), switches, links/2)
	}}
}

// deliver says that it has written the file, unless the summary is empty.
func (e env) deliver(file inventoryFile, path string, asJSON bool, summary string) error {
	if asJSON {
		text, err := file.Encode()
		if err == nil {
			_, err = e.stdout.Write(text)
		}
		return err
	}
	if err := file.Write(path); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w. Run this as root, or with --json", err)
	} else if err != nil {
		return err
	}
	if summary != "" {
		fmt.Fprintf(e.stdout, "Wrote %s. %s\n", path, summary)
	}
	return nil
}
