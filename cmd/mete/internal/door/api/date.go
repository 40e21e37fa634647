package api

import (
	"net/http"
	"sync/atomic"
	"time"
)

// dateCache formats the Date header once a second, where net/http would for
// every answer.
type dateCache struct{ latest atomic.Pointer[date] }

type date struct {
	unix   int64
	header []string
}

func (c *dateCache) now() []string {
	now := time.Now()
	d := c.latest.Load()
	if d == nil || d.unix != now.Unix() {
		d = &date{now.Unix(), []string{now.UTC().Format(http.TimeFormat)}}
		c.latest.Store(d)
	}
	return d.header
}
