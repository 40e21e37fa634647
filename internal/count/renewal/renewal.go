// Package renewal keeps a hold alive in the background, with no goroutine
// between one renewal and the next.
package renewal

import (
	"sync"
	"time"
)

// A Holder has something that lapses unless it is renewed.
type Holder interface {
	// RenewHold renews once, and returns how long after this renewal began the
	// next is due. Zero means that there is nothing left to renew.
	RenewHold() (next time.Duration)
}

// A Loop renews until it is stopped. Its methods are called with the holder's
// lock held, so that no renewal can overtake the end of the hold.
type Loop struct {
	timer *time.Timer // set between Start and Stop
}

// Start makes the first renewal due after so long, unless the loop is running.
// Each renewal is made with lock held.
func (l *Loop) Start(lock sync.Locker, first time.Duration, holder Holder) {
	if l.Running() {
		return
	}
	l.timer = time.AfterFunc(first, func() {
		lock.Lock()
		defer lock.Unlock()
		if !l.Running() {
			return
		}
		began := time.Now()
		next := holder.RenewHold()
		if next > 0 {
			l.timer.Reset(next - time.Since(began))
		}
	})
}

// Running reports whether the loop was started, and not stopped since.
func (l *Loop) Running() bool { return l.timer != nil }

// Stop ends the renewals.
func (l *Loop) Stop() {
	if l.Running() {
		l.timer.Stop()
		l.timer = nil
	}
}
