package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/fabric-exporter/fabric_exporter/internal/inventory"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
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
	cmd.Flag("max-age", "How long the daemon believes an inventory.").Default(inventory.DefaultMaxAge.String()).DurationVar(&opts.MaxAge)
	wanted := map[inventory.Detail]*bool{}
	detail := func(d inventory.Detail, help string) { wanted[d] = cmd.Flag(string(d), help).Default("true").Bool() }
	detail(inventory.LLDP, "Ask lldpd for the neighbours of Ethernet ports.")
	cmd.Flag("lldp.socket", "lldpd's socket. Default: where lldpcli looks.").PlaceHolder("FILE").StringVar(&opts.LLDPSocket)
	detail(inventory.InfiniBand, "Ask the neighbours of InfiniBand ports for their names and error counters.")
	detail(inventory.Modules, "Read the modules in Ethernet ports. It needs CAP_NET_ADMIN.")
	detail(inventory.ACS, "Read the ACS of the PCI bridges above each adapter. It needs CAP_SYS_ADMIN.")
	sysfsFlag(cmd, &opts.Sysfs)
	cmd.Action(func(*kingpin.ParseContext) error {
		switch {
		case *every != 0 && *every < time.Second:
			return errors.New("--every: give at least 1s")
		case opts.MaxAge <= *every:
			return errors.New("--max-age must be over 0, and longer than --every")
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
		earlier, _ := inventory.Read(path) // a file that cannot be read is replaced
		for first := true; ; first = false {
			file := taker.Take(ctx, earlier, time.Now())
			if ctx.Err() != nil && *every == 0 {
				return e.fail(exitFailed, errors.New("interrupted, so nothing was written"))
			} else if ctx.Err() != nil {
				return 0
			}
			for _, p := range file.Problems {
				if first || !slices.Contains(earlier.Problems, p) {
					fmt.Fprintln(e.stderr, printable.Text(p.Text+" "+p.Fix))
				}
			}
			if err := e.deliver(file, path, *asJSON, first); err != nil {
				return e.fail(exitFailed, err)
			}
			if *every == 0 {
				return 0
			}
			select {
			case <-ctx.Done():
				return 0
			case <-time.After(*every):
				earlier = file
			}
		}
	}
}

func (e env) deliver(file inventory.File, path string, asJSON, announce bool) error {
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
	if announce {
		var neighbours, modules int
		for _, p := range file.Ports {
			neighbours, modules = neighbours+len(p.Neighbours), modules+len(p.Modules)
		}
		fmt.Fprintf(e.stdout, "Wrote %s. Ports: %d, neighbours: %d, modules: %d.\n", path, len(file.Ports), neighbours, modules)
	}
	return nil
}
