// Package rdsprint is the body of `fabric_exporter rds-info`.
package rdsprint

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// Flag is the command-line flag that selects a table.
type Flag struct {
	Short rune
	Long  string
	Help  string
	Table rdsinfo.Table
}

// Flags lists the tables with the letters that rds-info gives them, in the order that it prints them.
func Flags() []Flag {
	return []Flag{
		{'I', "ib-connections", "Print the RDMA transport's connections.", rdsinfo.RDMAConnections},
		{'T', "tcp-sockets", "Print the TCP transport's sockets.", rdsinfo.TCPSockets},
		{'c', "counters", "Print the counters.", rdsinfo.Counters},
		{'k', "sockets", "Print the sockets.", rdsinfo.Sockets},
		{'n', "connections", "Print the connections.", rdsinfo.Connections},
		{'p', "paths", "Print the paths of connections (Oracle's UEK only).", rdsinfo.Paths},
		{'r', "receive-queue", "Print the messages that wait to be read.", rdsinfo.ReceiveQueue},
		{'s', "send-queue", "Print the messages that wait to be sent.", rdsinfo.SendQueue},
		{'t', "retransmit-queue", "Print the messages that wait to be acknowledged.", rdsinfo.RetransmitQueue},
	}
}

// Options say what to print.
type Options struct {
	Host   rdsinfo.Host
	Tables []rdsinfo.Table // none means all
	JSON   bool
}

// Run prints the tables, and says on stderr which it could not read. It returns
// the exit code: 1 if RDS is not loaded, a table failed, or one that was named
// is unsupported, and otherwise 0.
func Run(opts Options, stdout, stderr io.Writer) int {
	return run(opts.Host.Read, opts, stdout, stderr)
}

func run(read func(...rdsinfo.Table) (*rdsinfo.Snapshot, error), opts Options, stdout, stderr io.Writer) (code int) {
	complain := func(err error, advice string) { fmt.Fprintf(stderr, "rds-info: %v%s\n", err, advice) }
	var tables []rdsinfo.Table
	for _, f := range Flags() {
		if len(opts.Tables) == 0 || slices.Contains(opts.Tables, f.Table) {
			tables = append(tables, f.Table)
		}
	}
	s, err := read(tables...)
	if errors.Is(err, rdsinfo.ErrNotLoaded) {
		complain(err, "; load it with `modprobe rds_rdma` or `modprobe rds_tcp`")
		return 1
	}
	if err != nil {
		complain(err, "")
		return 1
	}
	for _, t := range tables {
		switch err := s.Errors[t]; {
		case err == nil:
		case !errors.Is(err, rdsinfo.ErrUnsupported):
			complain(err, "")
			code = 1
		case len(opts.Tables) > 0:
			complain(err, needs[t])
			code = 1
		case t != rdsinfo.Paths: // No module would bring that one.
			complain(err, needs[t])
		}
	}

	// The buffer keeps the first write error for Flush.
	out := bufio.NewWriter(stdout)
	if opts.JSON {
		err = printJSON(out, s, tables)
	} else {
		printText(out, s, tables)
	}
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		complain(err, "")
		return 1
	}
	return code
}

var needs = map[rdsinfo.Table]string{
	rdsinfo.RDMAConnections: " (it needs the rds_rdma module)",
	rdsinfo.TCPSockets:      " (it needs the rds_tcp module)",
	rdsinfo.Paths:           " (only Oracle's UEK has it)",
}

// document has a key for each table that was read, even if it is empty, and for no other.
type document struct {
	RDMAConnections []rdsinfo.RDMAConnection  `json:"rdma_connections,omitzero"`
	TCPSockets      []rdsinfo.TCPSocket       `json:"tcp_sockets,omitzero"`
	Counters        []rdsinfo.Counter         `json:"counters,omitzero"`
	Sockets         []rdsinfo.Socket          `json:"sockets,omitzero"`
	Connections     []rdsinfo.Connection      `json:"connections,omitzero"`
	Paths           []rdsinfo.ConnectionPaths `json:"paths,omitzero"`
	ReceiveQueue    []rdsinfo.Message         `json:"receive_queue,omitzero"`
	SendQueue       []rdsinfo.Message         `json:"send_queue,omitzero"`
	RetransmitQueue []rdsinfo.Message         `json:"retransmit_queue,omitzero"`
	Unsupported     []string                  `json:"unsupported,omitempty"`
	Errors          map[string]string         `json:"errors,omitempty"`
}

func printJSON(out io.Writer, s *rdsinfo.Snapshot, tables []rdsinfo.Table) error {
	read := func(t rdsinfo.Table) bool { return slices.Contains(tables, t) && s.Errors[t] == nil }
	d := document{
		RDMAConnections: listed(read(rdsinfo.RDMAConnections), s.RDMAConnections),
		TCPSockets:      listed(read(rdsinfo.TCPSockets), s.TCPSockets),
		Counters:        listed(read(rdsinfo.Counters), s.Counters),
		Sockets:         listed(read(rdsinfo.Sockets), s.Sockets),
		Connections:     listed(read(rdsinfo.Connections), s.Connections),
		Paths:           listed(read(rdsinfo.Paths), s.Paths),
		ReceiveQueue:    listed(read(rdsinfo.ReceiveQueue), s.ReceiveQueue),
		SendQueue:       listed(read(rdsinfo.SendQueue), s.SendQueue),
		RetransmitQueue: listed(read(rdsinfo.RetransmitQueue), s.RetransmitQueue),
		Errors:          map[string]string{},
	}
	for _, t := range tables {
		if err := s.Errors[t]; errors.Is(err, rdsinfo.ErrUnsupported) {
			d.Unsupported = append(d.Unsupported, t.String())
		} else if err != nil {
			d.Errors[t.String()] = err.Error()
		}
	}
	return json.NewEncoder(out).Encode(d)
}

func listed[T any](read bool, rows []T) []T {
	switch {
	case !read:
		return nil
	case rows == nil:
		return []T{}
	}
	return rows
}
