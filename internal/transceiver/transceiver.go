// Package transceiver reads a module's memory, as SFF-8636 and CMIS lay it out. Of an SFP (SFF-8472) it reads only the names.
//
// It reads only the bytes that it needs. A read clears a module's latched flags, which the adapter's firmware must get to see.
package transceiver

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
	"github.com/fabric-exporter/fabric_exporter/internal/printable"
)

// Memory reads exactly length bytes of a module. Offsets from 128 lie in the page.
type Memory func(page uint8, offset, length int) ([]byte, error)

// Read returns what a module tells. With an error it returns what was read before.
func Read(memory Memory) (fabric.Module, error) {
	r := &reader{memory: memory}
	var m fabric.Module
	head := r.bytes(0, 0, 3)
	// The identifiers are those of SFF-8024.
	switch identifier, status := head[0], head[2]; {
	case r.err != nil:
	case identifier == 0x03: // SFP
		r.names(&m, 20, 40, 68)
	case identifier == 0x0c, identifier == 0x0d, identifier == 0x11: // QSFP, QSFP+ and QSFP28
		r.sff8636(&m, status)
	case identifier == 0x18, identifier == 0x19, identifier == 0x1b, identifier >= 0x1e && identifier <= 0x20: // QSFP-DD, OSFP, DSFP, and those "with CMIS"
		r.cmis(&m, status)
	default:
		return m, fmt.Errorf("the module is of kind %#02x, which is neither SFP, SFF-8636 nor CMIS", identifier)
	}
	return m, r.err
}

// reader gives zeros from its first error on.
type reader struct {
	memory Memory
	err    error
}

func (r *reader) bytes(page uint8, offset, length int) []byte {
	if r.err == nil {
		var data []byte
		if data, r.err = r.memory(page, offset, length); r.err == nil {
			return data
		}
	}
	return make([]byte, length)
}

// names takes the offsets of three fields of 16 characters, in page 0.
func (r *reader) names(m *fabric.Module, vendor, part, serial int) {
	const length = 16
	data := r.bytes(0, vendor, serial+length-vendor)
	text := func(offset int) string {
		field := bytes.ReplaceAll(data[offset-vendor:][:length], []byte{0xff}, nil) // memory that was never written
		return printable.Text(string(bytes.Trim(field, " \x00")))
	}
	m.Vendor, m.Part, m.Serial = text(vendor), text(part), text(serial)
}

// celsius is in steps of 1/256 of a degree, and watts in steps of 0.1 µW.
func celsius(data []byte) float64 { return float64(int16(binary.BigEndian.Uint16(data))) / 256 }
func watts(data []byte) float64   { return float64(binary.BigEndian.Uint16(data)) / 1e7 }

// temperature takes exactly 0 as none, which is how a module without a sensor reads.
func (r *reader) temperature(offset int) *float64 {
	if degrees := celsius(r.bytes(0, offset, 2)); degrees != 0 {
		return &degrees
	}
	return nil
}

func (r *reader) thresholds(page uint8, offset int, unit func([]byte) float64) fabric.Thresholds {
	data := r.bytes(page, offset, 8)
	t := fabric.Thresholds{HighAlarm: unit(data), LowAlarm: unit(data[2:]), HighWarning: unit(data[4:]), LowWarning: unit(data[6:])}
	if !t.Known() {
		return fabric.Thresholds{}
	}
	return t
}

// lanes reads the power of those whose bit in absent is clear. An offset of 0 stands for a power that is not measured.
func (r *reader) lanes(page uint8, count int, absent byte, receiveAt, transmitAt int) (lanes []fabric.Lane) {
	powers := func(offset int) []*float64 {
		all := make([]*float64, count)
		if offset != 0 {
			data := r.bytes(page, offset, 2*count)
			for i := range all {
				all[i] = new(watts(data[2*i:]))
			}
		}
		return all
	}
	received, transmitted := powers(receiveAt), powers(transmitAt)
	for i := range count {
		if absent>>i&1 == 0 && r.err == nil && receiveAt+transmitAt != 0 {
			lanes = append(lanes, fabric.Lane{Number: i + 1, Receive: received[i], Transmit: transmitted[i]})
		}
	}
	return lanes
}

// ifSet returns an offset if a bit that advertises it is set, and otherwise 0.
func ifSet(flags byte, bit, offset int) int { return int(flags>>bit&1) * offset }

func (r *reader) sff8636(m *fabric.Module, status byte) {
	const (
		notReady, flat = 1 << 0, 1 << 2
		firstCopper    = 0xa // of the transmitter technologies
	)
	r.names(m, 148, 168, 196)
	if status&notReady != 0 {
		return
	}
	m.Temperature = r.temperature(22)
	if r.bytes(0, 147, 1)[0]>>4 >= firstCopper {
		return
	}
	m.Lanes = r.lanes(0, 4, r.bytes(0, 113, 1)[0], 34, ifSet(r.bytes(0, 220, 1)[0], 2, 50))
	if status&flat == 0 {
		m.TemperatureThresholds = r.thresholds(3, 128, celsius)
		m.ReceiveThresholds, m.TransmitThresholds = r.thresholds(3, 176, watts), r.thresholds(3, 192, watts)
	}
}

func (r *reader) cmis(m *fabric.Module, status byte) {
	const flat = 1 << 7 // a passive cable, which measures nothing
	r.names(m, 129, 148, 166)
	if status&flat != 0 {
		return
	}
	monitors := r.bytes(1, 159, 2)
	if monitors[0]&1 != 0 {
		m.Temperature, m.TemperatureThresholds = r.temperature(14), r.thresholds(2, 128, celsius)
	}
	m.Lanes = r.lanes(0x11, 8, r.bytes(0, 210, 1)[0], ifSet(monitors[1], 2, 186), ifSet(monitors[1], 1, 154))
	if m.Lanes != nil {
		m.TransmitThresholds, m.ReceiveThresholds = r.thresholds(2, 176, watts), r.thresholds(2, 192, watts)
	}
}
