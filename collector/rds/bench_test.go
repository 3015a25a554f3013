package rds

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fabric-exporter/fabric_exporter/rdsinfo"
)

// busyHost decodes a kernel's bytes on each read: 75 counters, and connections that are up, with 100 messages queued on each.
func busyHost(connections int) *Collector {
	sizes := map[int]int{10000: 40, 10001: 42, 10008: 68, 10003: 26}
	tables := map[int][]byte{}
	add := func(option, localAt, peer int, fill func([]byte)) {
		record := make([]byte, sizes[option])
		binary.BigEndian.PutUint32(record[localAt:], 10<<24|1)
		binary.BigEndian.PutUint32(record[localAt+4:], uint32(10<<24|2+peer))
		fill(record)
		tables[option] = append(tables[option], record...)
	}
	for i := range 75 {
		tables[10000] = fmt.Appendf(tables[10000], "%-40d", i)
	}
	for peer := range connections {
		add(10001, 16, peer, func(r []byte) { copy(r[24:], "infiniband"); r[40] = 4 })
		add(10008, 0, peer, func(r []byte) { r[8] = 0xfe })
		for range 100 {
			add(10003, 12, peer, func(r []byte) { r[8] = 64 })
		}
	}
	query := func(option int, buf []byte) (int, int, error) {
		data, ok := tables[option]
		if !ok {
			return 0, 0, syscall.ENOPROTOOPT
		}
		if len(data) > len(buf) {
			return 0, len(data), syscall.ENOSPC
		}
		return sizes[option], copy(buf, data), nil
	}
	c := New(quiet, Options{})
	c.timeout = time.Minute
	c.read = func(visit rdsinfo.Visitor, _ ...rdsinfo.Table) (*rdsinfo.Snapshot, error) {
		return rdsinfo.Decode(query, visit), nil
	}
	return c
}

// BenchmarkTenTimesTheLoad alternates between 100 connections with 10,000
// messages and ten times both, and reports how time and allocated memory grow.
func BenchmarkTenTimesTheLoad(b *testing.B) {
	hosts := [2]*Collector{busyHost(100), busyHost(1000)}
	var seconds, allocated [2]float64
	ch := make(chan prometheus.Metric, 1<<16)
	for b.Loop() {
		for i, c := range hosts {
			// Each does the same work in all, so that each meets as many garbage collections.
			scrapes := [2]int{10, 1}[i]
			var before, after runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := time.Now()
			for range scrapes {
				if err := c.Update(b.Context(), ch); err != nil {
					b.Fatal(err)
				}
				for range len(ch) {
					<-ch
				}
			}
			seconds[i] += time.Since(start).Seconds() / float64(scrapes)
			runtime.ReadMemStats(&after)
			allocated[i] += float64(after.TotalAlloc-before.TotalAlloc) / float64(scrapes)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(seconds[0]*1e3/float64(b.N), "ms/1x")
	b.ReportMetric(seconds[1]*1e3/float64(b.N), "ms/10x")
	b.ReportMetric(seconds[1]/seconds[0], "time-ratio")
	b.ReportMetric(allocated[1]/allocated[0], "memory-ratio")
}
