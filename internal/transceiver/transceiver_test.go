package transceiver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fabric-exporter/fabric_exporter/internal/fabric"
)

// pages is a module's memory, built from the specifications' tables. The lower 128 bytes are those of page 0.
type pages map[uint8]*[256]byte

func (p pages) put(page uint8, offset int, data ...byte) {
	if p[page] == nil {
		p[page] = new([256]byte)
	}
	copy(p[page][offset:], data)
}

func (p pages) words(page uint8, offset int, values ...int) {
	for i, value := range values {
		p.put(page, offset+2*i, binary.BigEndian.AppendUint16(nil, uint16(value))...)
	}
}

func (p pages) names(vendor, part, serial int) {
	for offset, text := range map[int]string{vendor: "Example Optics", part: "X-400-SR4", serial: "MT2231FT00417"} {
		p.put(0, offset, fmt.Appendf(nil, "%-16s", text)...)
	}
}

// read refuses what the kernel does, and the latched flags: bytes 3 to 13 in both layouts, and 134 to 153 of CMIS's page 11h.
func (p pages) read(page uint8, offset, length int) ([]byte, error) {
	switch end := offset + length; {
	case offset < 128 && (end > 128 || page != 0), end > 256:
		return nil, errors.New("the kernel refuses this range")
	case offset < 14 && end > 3, page == 0x11 && offset < 154:
		return nil, errors.New("this would clear a latched flag")
	case p[page] == nil:
		return nil, errors.New("no such page")
	}
	return p[page][offset : offset+length], nil
}

func qsfp28() pages {
	p := pages{}
	p.put(0, 0, 0x11, 0x08, 0x00)
	p.words(0, 22, 41*256+128)
	p.words(0, 34, 10000, 741, 9000, 0)
	p.words(0, 50, 8000, 8001, 8002, 8003)
	p.names(148, 168, 196)
	p.put(0, 220, 0x0c)
	p.words(3, 128, 75*256, -5*256, 70*256, 0)
	p.words(3, 176, 34674, 468, 17378, 933)
	p.words(3, 192, 34674, 724, 17378, 1445)
	return p
}

func osfp() pages {
	p := pages{}
	p.put(0, 0, 0x19, 0x50, 0x00)
	p.words(0, 14, 41*256+128)
	p.names(129, 148, 166)
	p.put(0, 210, 0xf0)
	p.put(1, 159, 0x03, 0x07)
	p.words(2, 128, 75*256, -5*256, 70*256, 0)
	p.words(2, 176, 34674, 724, 17378, 1445)
	p.words(2, 192, 34674, 468, 17378, 933)
	p.words(0x11, 154, 8000, 8001, 8002, 8003)
	p.words(0x11, 186, 10000, 741, 9000, 0)
	return p
}

var named = fabric.Module{Vendor: "Example Optics", Part: "X-400-SR4", Serial: "MT2231FT00417"}

func optical() fabric.Module {
	m := named
	m.Temperature = new(41.5)
	m.Lanes = []fabric.Lane{
		{Number: 1, Receive: new(1e-3), Transmit: new(8e-4)}, {Number: 2, Receive: new(7.41e-5), Transmit: new(8.001e-4)},
		{Number: 3, Receive: new(9e-4), Transmit: new(8.002e-4)}, {Number: 4, Receive: new(0.0), Transmit: new(8.003e-4)},
	}
	m.TemperatureThresholds = fabric.Thresholds{LowAlarm: -5, LowWarning: 0, HighWarning: 70, HighAlarm: 75}
	m.ReceiveThresholds = fabric.Thresholds{LowAlarm: 4.68e-5, LowWarning: 9.33e-5, HighWarning: 1.7378e-3, HighAlarm: 3.4674e-3}
	m.TransmitThresholds = fabric.Thresholds{LowAlarm: 7.24e-5, LowWarning: 1.445e-4, HighWarning: 1.7378e-3, HighAlarm: 3.4674e-3}
	return m
}

func TestModules(t *testing.T) {
	onlyNames := func(m *fabric.Module) { *m = named }
	noTransmit := func(m *fabric.Module) {
		for i := range m.Lanes {
			m.Lanes[i].Transmit = nil
		}
	}
	noThresholds := func(m *fabric.Module) {
		m.TemperatureThresholds, m.ReceiveThresholds, m.TransmitThresholds = fabric.Thresholds{}, fabric.Thresholds{}, fabric.Thresholds{}
	}
	for name, c := range map[string]struct {
		module pages
		change func(pages)
		want   func(*fabric.Module)
		err    string
	}{
		"SFF-8636":                    {qsfp28(), func(pages) {}, func(*fabric.Module) {}, ""},
		"SFF-8636 without pages":      {qsfp28(), func(p pages) { p.put(0, 2, 0x04); delete(p, 3) }, noThresholds, ""},
		"SFF-8636, no transmit power": {qsfp28(), func(p pages) { p.put(0, 220, 0x08) }, noTransmit, ""},
		"SFF-8636 with two lanes":     {qsfp28(), func(p pages) { p.put(0, 113, 0x0c) }, func(m *fabric.Module) { m.Lanes = m.Lanes[:2] }, ""},
		"SFF-8636, not ready":         {qsfp28(), func(p pages) { p.put(0, 2, 0x01) }, onlyNames, ""},
		"SFF-8636 copper":             {qsfp28(), func(p pages) { p.put(0, 147, 0xa0); p.words(0, 22, 0) }, onlyNames, ""},
		"a driver that lacks page 3":  {qsfp28(), func(p pages) { delete(p, 3) }, noThresholds, "no such page"},
		"CMIS":                        {osfp(), func(pages) {}, func(*fabric.Module) {}, ""},
		"CMIS copper":                 {osfp(), func(p pages) { p.put(0, 2, 0x80); delete(p, 1) }, onlyNames, ""},
		"CMIS, no transmit power":     {osfp(), func(p pages) { p.put(1, 160, 0x05) }, noTransmit, ""},
		"CMIS that measures nothing":  {osfp(), func(p pages) { p.put(1, 159, 0, 0) }, onlyNames, ""},
		"CMIS below freezing":         {osfp(), func(p pages) { p.words(0, 14, -3*256) }, func(m *fabric.Module) { m.Temperature = new(-3.0) }, ""},
		"SFP":                         {pages{}, func(p pages) { p.put(0, 0, 0x03); p.names(20, 40, 68) }, onlyNames, ""},
		"hostile names": {osfp(), func(p pages) { p.put(0, 129, []byte("\x1b[2J\xc3\nA\x00\x00\x00\x00\x00\x00\x00")...) },
			func(m *fabric.Module) { m.Vendor = "?[2J??A" }, ""},
		"an unknown kind": {pages{}, func(p pages) { p.put(0, 0, 0xff) }, func(m *fabric.Module) { *m = fabric.Module{} }, "kind 0xff"},
	} {
		want := optical()
		c.change(c.module)
		c.want(&want)
		got, err := Read(c.module.read)
		if diff := cmp.Diff(want, got); diff != "" || (err != nil) != (c.err != "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}
