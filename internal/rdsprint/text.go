package rdsprint

import (
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"time"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// column has rds-info's width. A width of address is 15, or more where a table holds longer addresses.
type column struct {
	title string
	width int
}

const address = 0

var messageColumns = []column{{"LocalAddr", address}, {"LPort", 5}, {"RemoteAddr", address}, {"RPort", 5}, {"Tos", 4}, {"Seq", 16}, {"Bytes", 10}}

func printText(out io.Writer, s *rdsinfo.Snapshot, tables []rdsinfo.Table) {
	for _, t := range tables {
		if s.Errors[t] != nil {
			continue
		}
		switch t {
		case rdsinfo.RDMAConnections:
			printTable(out, "RDS IB Connections", s.RDMAConnections, rdmaCells,
				[]column{{"LocalAddr", address}, {"RemoteAddr", address}, {"Tos", 4}, {"SL", 3}, {"LocalDev", 32}, {"RemoteDev", 32}})
		case rdsinfo.TCPSockets:
			printTable(out, "TCP Connections", s.TCPSockets, tcpCells,
				[]column{{"LocalAddr", address}, {"LPort", 5}, {"RemoteAddr", address}, {"RPort", 5},
					{"HdrRemain", 10}, {"DataRemain", 10}, {"SentNxt", 10}, {"ExpectUna", 10}, {"SeenUna", 10}})
		case rdsinfo.Counters:
			printTable(out, "Counters", s.Counters, counterCells, []column{{"CounterName", 25}, {"Value", 16}})
		case rdsinfo.Sockets:
			columns := []column{{"BoundAddr", address}, {"BPort", 5}, {"ConnAddr", address}, {"CPort", 5}, {"SndBuf", 10}, {"RcvBuf", 10}, {"Inode", 8}}
			if len(s.Sockets) > 0 && s.Sockets[0].PID.Valid {
				columns = append(columns, column{"Cong", 8}, column{"Pid", 10})
			}
			printTable(out, "RDS Sockets", s.Sockets, socketCells, columns)
		case rdsinfo.Connections:
			printTable(out, "RDS Connections", s.Connections, connectionCells,
				[]column{{"LocalAddr", address}, {"RemoteAddr", address}, {"Tos", 4}, {"NextTX", 16}, {"NextRX", 16}, {"Flgs", 4}})
		case rdsinfo.Paths:
			printTable(out, "RDS Paths", pathCells(s.Paths), func(cells []string) []string { return cells },
				[]column{{"LocalAddr", address}, {"RemoteAddr", address}, {"Tos", 4}, {"Trans", 10}, {"Path", 4},
					{"Connected", 20}, {"Attempted", 20}, {"Reset", 20}, {"Attempts", 8}, {"Reason", 6}, {"Flgs", 4}})
		case rdsinfo.ReceiveQueue:
			printTable(out, "Receive Message Queue", s.ReceiveQueue, messageCells, messageColumns)
		case rdsinfo.SendQueue:
			printTable(out, "Send Message Queue", s.SendQueue, messageCells, messageColumns)
		case rdsinfo.RetransmitQueue:
			printTable(out, "Retransmit Message Queue", s.RetransmitQueue, messageCells, messageColumns)
		}
	}
}

// printTable formats each row twice, to measure and to print, rather than hold a large table as text.
func printTable[R any](out io.Writer, title string, rows []R, cells func(R) []string, columns []column) {
	addressWidth := len("255.255.255.255")
	for _, row := range rows {
		for i, cell := range cells(row)[:len(columns)] {
			if columns[i].width == address {
				addressWidth = max(addressWidth, len(cell))
			}
		}
	}
	line := func(cell func(int) string) {
		for i, c := range columns {
			if c.width == address {
				c.width = addressWidth
			}
			if i > 0 {
				fmt.Fprint(out, " ")
			}
			fmt.Fprintf(out, "%*s", c.width, cell(i))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintf(out, "\n%s:\n", title)
	line(func(i int) string { return columns[i].title })
	for _, row := range rows {
		texts := cells(row)
		line(func(i int) string { return texts[i] })
	}
}

func counterCells(c rdsinfo.Counter) []string { return []string{c.Name, number(c.Value)} }

func rdmaCells(c rdsinfo.RDMAConnection) []string {
	return []string{addr(c.Local), addr(c.Remote), optional(c.TOS), optional(c.ServiceLevel), c.LocalGID.String(), c.RemoteGID.String()}
}

func tcpCells(t rdsinfo.TCPSocket) []string {
	return []string{
		addr(t.Local), number(t.LocalPort), addr(t.Remote), number(t.RemotePort), number(t.HeaderRemaining),
		number(t.DataRemaining), number(t.LastSentNext), number(t.LastExpectedUna), number(t.LastSeenUna),
	}
}

func socketCells(k rdsinfo.Socket) []string {
	congested := "-"
	if k.Congested.Valid {
		congested = letter(k.Congested.Value, "1", "0")
	}
	return []string{
		addr(k.Bound), number(k.BoundPort), addr(k.Connected), number(k.ConnectedPort),
		number(k.SendBuffer), number(k.ReceiveBuffer), optional(k.Inode), congested, optional(k.PID),
	}
}

func connectionCells(c rdsinfo.Connection) []string {
	return []string{addr(c.Local), addr(c.Remote), optional(c.TOS), number(c.NextTX), number(c.NextRX), flags(c.State)}
}

func messageCells(m rdsinfo.Message) []string {
	return []string{addr(m.Local), number(m.LocalPort), addr(m.Remote), number(m.RemotePort), optional(m.TOS), number(m.Sequence), number(m.Bytes)}
}

func pathCells(connections []rdsinfo.ConnectionPaths) (rows [][]string) {
	for _, c := range connections {
		for _, p := range c.Paths {
			rows = append(rows, []string{
				addr(c.Local), addr(c.Remote), number(c.TOS), c.Transport, number(p.Index),
				moment(p.LastConnect), moment(p.LastAttempt), moment(p.LastReset),
				number(p.ConnectAttempts), number(p.DisconnectReason), flags(p.State),
			})
		}
	}
	return rows
}

func addr(a netip.Addr) string {
	if !a.IsValid() {
		return "0.0.0.0"
	}
	return a.String()
}

func number[N uint8 | uint16 | uint32 | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func optional[N uint8 | int32 | uint64](o rdsinfo.Optional[N]) string {
	if !o.Valid {
		return "-"
	}
	return fmt.Sprint(o.Value)
}

func moment(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}

func flags(s rdsinfo.State) string {
	return letter(s.Sending, "s", "-") + letter(s.Connecting, "c", "-") + letter(s.Connected, "C", "-") + letter(s.Error, "E", "-")
}

func letter(set bool, yes, no string) string {
	if set {
		return yes
	}
	return no
}
