package nic

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestScrapersShareARead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads uint64
		cache := NewCache(func(string) (map[string]uint64, error) {
			reads++
			return map[string]uint64{"read": reads}, nil
		})
		for second, want := range []uint64{1, 1, 1, 1, 1, 2} {
			if stats, _ := cache.Statistics("eth0"); stats["read"] != want {
				t.Errorf("after %d s: read %d, want %d", second, stats["read"], want)
			}
			time.Sleep(time.Second)
		}
	})
}
