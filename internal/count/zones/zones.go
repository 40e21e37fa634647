// Package zones finds time zones by name, once each.
package zones

import (
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"
)

// There are some 600 zones, but a file system may find each under many spellings.
const maxCached = 2000

var (
	cache sync.Map
	loads atomic.Int64
)

// Load is [time.LoadLocation] with a cache.
func Load(name string) (*time.Location, error) {
	if zone, ok := cache.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, err
	}
	loaded := loads.Add(1)
	if loaded <= maxCached {
		cache.Store(name, zone)
	}
	return zone, nil
}

// Parse is [Load] for a name that a user wrote. It refuses the host's own zone,
// on which nodes could differ.
func Parse(name string) (*time.Location, error) {
	wellFormed := len(name) <= 64 && fs.ValidPath(name)
	hostsOwn := name == "Local" || name == "localtime"
	if wellFormed && !hostsOwn {
		if zone, err := Load(name); err == nil { // its error may show the host's paths
			return zone, nil
		}
	}
	return nil, fmt.Errorf("%.64q is not a time zone such as Europe/Paris or UTC", name)
}
