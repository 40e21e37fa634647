package pace

import (
	"cmp"
	"container/list"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"
)

const maxHosts = 10_000

// hosts remembers the maxHosts that were used last.
type hosts struct {
	mu     sync.Mutex
	byName map[string]*list.Element
	recent list.List
}

func (hs *hosts) get(name string, maxWait time.Duration) *host {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if e := hs.byName[name]; e != nil {
		hs.recent.MoveToFront(e)
		return e.Value.(*host)
	}
	if len(hs.byName) == maxHosts {
		oldest := hs.recent.Remove(hs.recent.Back()).(*host)
		delete(hs.byName, oldest.name)
	}
	h := newHost(name, maxWait)
	hs.byName[name] = hs.recent.PushFront(h)
	return h
}

// hostOf gives all spellings of a host and port one name.
func hostOf(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	name := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	return net.JoinHostPort(name, cmp.Or(u.Port(), port))
}
