package nic

import (
	"maps"
	"sync"
	"time"
)

// cacheLife is under any usual scrape interval, so that one Prometheus always gets fresh counters.
const cacheLife = 5 * time.Second

// Cache bounds how often a NIC's statistics are read, however many scrapers there are. Each read holds
// the kernel's rtnl lock, which all changes to the network wait for, through several firmware commands.
type Cache struct {
	read func(netdev string) (map[string]uint64, error)

	mu     sync.Mutex
	recent map[string]cached
}

type cached struct {
	at    time.Time
	stats map[string]uint64
}

// NewCache returns one in front of read, which is usually [Statistics].
func NewCache(read func(netdev string) (map[string]uint64, error)) *Cache {
	return &Cache{read: read, recent: map[string]cached{}}
}

// Statistics returns a map that must not be changed. An error is not cached.
func (c *Cache) Statistics(netdev string) (map[string]uint64, error) {
	c.mu.Lock()
	maps.DeleteFunc(c.recent, func(_ string, r cached) bool { return time.Since(r.at) >= cacheLife })
	recent, found := c.recent[netdev]
	c.mu.Unlock()
	if found {
		return recent.stats, nil
	}
	start := time.Now()
	stats, err := c.read(netdev)
	if err == nil {
		c.mu.Lock()
		c.recent[netdev] = cached{start, stats}
		c.mu.Unlock()
	}
	return stats, err
}
