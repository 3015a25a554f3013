//go:build cgo

package ibverbs

// #include "library.h"
import "C"

import (
	"errors"
	"unsafe"
)

// hopLimit is the IP TTL on RoCE. Some adapters keep it in UD handles, where 0 or 1 would die at a router.
const hopLimit = 64

// Address is where a packet goes, and how it is marked.
type Address struct {
	Port         int
	LID          uint16
	ServiceLevel int
	StaticRate   StaticRate

	// Global adds the header that carries the fields below. RoCE always has it.
	Global       bool
	GID          [16]byte
	SourceIndex  int
	TrafficClass int
	FlowLabel    uint32
}

// StaticRate is verbs' code for a rate. 0 sets no limit.
type StaticRate uint8

var staticRates = map[float64]StaticRate{
	2.5: 2, 5: 5, 10: 3, 14: 11, 20: 6, 25: 15, 28: 19, 30: 4, 40: 7, 50: 20, 56: 12, 60: 8,
	80: 9, 100: 16, 112: 13, 120: 10, 168: 14, 200: 17, 300: 18, 400: 21, 600: 22, 800: 23, 1200: 24,
}

// StaticRateOf returns the code for a rate in Gbit/s, or 0 where there is none.
func StaticRateOf(gbits float64) StaticRate { return staticRates[gbits] }

// Gbits returns the rate in Gbit/s, or 0 for no limit.
func (r StaticRate) Gbits() float64 {
	for gbits, code := range staticRates {
		if code == r {
			return gbits
		}
	}
	return 0
}

func (a Address) attr() C.struct_ibv_ah_attr {
	attr := C.struct_ibv_ah_attr{port_num: C.uint8_t(a.Port), dlid: C.uint16_t(a.LID), sl: C.uint8_t(a.ServiceLevel), static_rate: C.uint8_t(a.StaticRate)}
	if a.Global {
		attr.is_global = 1
		attr.grh = C.struct_ibv_global_route{sgid_index: C.uint8_t(a.SourceIndex), hop_limit: hopLimit,
			traffic_class: C.uint8_t(a.TrafficClass), flow_label: C.uint32_t(a.FlowLabel)}
		*(*[16]byte)(unsafe.Pointer(&attr.grh.dgid)) = a.GID
	}
	return attr
}

// AH is an address handle. Its maker closes it, before the Domain.
type AH struct {
	c *C.struct_ibv_ah
}

// NewAH creates an address handle. On RoCE the kernel resolves the MAC address first, which can block for seconds.
func (d *Domain) NewAH(a Address) (*AH, error) {
	attr := a.attr()
	ah, errno := C.fe_create_ah(d.pd, &attr)
	if ah == nil {
		return nil, failed("ibv_create_ah", errno)
	}
	return &AH{ah}, nil
}

// Pointer returns the struct ibv_ah, for the C code of another package.
func (ah *AH) Pointer() unsafe.Pointer { return unsafe.Pointer(ah.c) }

// Close destroys the handle. Closing twice is safe.
func (ah *AH) Close() error {
	if ah.c == nil {
		return nil
	}
	result, errno := C.fe_destroy_ah(ah.c)
	ah.c = nil
	return check("ibv_destroy_ah", result, errno)
}

// CloseAHs closes every handle, also after an error.
func CloseAHs(handles []*AH) (err error) {
	for _, ah := range handles {
		err = errors.Join(err, ah.Close())
	}
	return err
}
