// Package webhook posts events as Standard Webhooks describes, and retries them.
package webhook

import (
	"context"
	"encoding/json/v2"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rules"
)

const (
	maxPending = 10_000
	maxPosts   = 16 // at once

	// Pauses double from firstPause to maxPause, until an attempt fails after retryFor.
	firstPause = 2 * time.Second
	maxPause   = 5 * time.Minute
	retryFor   = time.Hour

	flushTime = 5 * time.Second
)

var errStopped = errors.New("the node stopped")

// A Sender delivers events to one URL. It is safe for concurrent use.
type Sender struct {
	receiver *receiver
	log      *slog.Logger
	warnings *warn.Log

	pending chan struct{} // has an element for each event
	posts   chan struct{} // and this for each request
	working sync.WaitGroup

	closing chan struct{}
	ctx     context.Context // ends when the flush has had its time
	cancel  context.CancelCauseFunc

	delivered, dropped, givenUp, failures atomic.Uint64
}

// New returns a sender. Its errors name the flag or variable at fault, and never its value.
func New(url, secret string, log *slog.Logger) (*Sender, error) {
	to, err := newReceiver(url, secret)
	if err != nil {
		return nil, err
	}
	s := &Sender{
		receiver: to,
		log:      log,
		warnings: warn.New(log),
		pending:  make(chan struct{}, maxPending),
		posts:    make(chan struct{}, maxPosts),
		closing:  make(chan struct{}),
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	return s, nil
}

// Send queues the event, or drops it if the queue is full. It does not wait.
func (s *Sender) Send(event rules.Event) {
	select {
	case s.pending <- struct{}{}:
	default:
		s.dropped.Add(1)
		s.log.Error("an event was dropped: the webhook's queue is full", "id", event.ID)
		return
	}
	s.working.Go(func() {
		defer func() { <-s.pending }()
		if err := s.deliver(event); err != nil {
			s.givenUp.Add(1)
			s.log.Error("an event was given up: the webhook did not take it", "id", event.ID, "cause", err)
			return
		}
		s.delivered.Add(1)
	})
}

func (s *Sender) deliver(event rules.Event) error {
	body, err := json.Marshal(event, json.Deterministic(true))
	if err != nil {
		return err
	}
	giveUpAt := time.Now().Add(retryFor)
	for pause := firstPause; ; pause = min(2*pause, maxPause) {
		isLast := s.isClosing()
		err := s.attempt(event.ID, body)
		if err == nil || isLast || time.Now().After(giveUpAt) {
			return err
		}
		s.warnings.Warn("the webhook failed, and will be tried again", err)
		select {
		case <-time.After(pause - rand.N(pause/4)): // events that failed together come back apart
		case <-s.closing:
		}
	}
}

func (s *Sender) attempt(id string, body []byte) error {
	select {
	case s.posts <- struct{}{}:
	case <-s.ctx.Done():
		return errStopped
	}
	defer func() { <-s.posts }()
	err := s.receiver.post(s.ctx, id, body)
	if err != nil {
		s.failures.Add(1)
	}
	return err
}

func (s *Sender) isClosing() bool {
	select {
	case <-s.closing:
		return true
	default:
		return false
	}
}

// Close gives each queued event a last attempt, within a few seconds in all. Nothing may
// be sent from then on.
func (s *Sender) Close() {
	close(s.closing)
	timer := time.AfterFunc(flushTime, func() { s.cancel(errStopped) })
	s.working.Wait()
	timer.Stop()
	s.cancel(errStopped)
	s.receiver.client.CloseIdleConnections()
}

// Stats counts a sender's events, and in Failures its failed attempts.
type Stats struct {
	Delivered, Dropped, GivenUp, Failures uint64
	Pending                               int
}

// Stats returns the counts so far.
func (s *Sender) Stats() Stats {
	return Stats{
		Delivered: s.delivered.Load(),
		Dropped:   s.dropped.Load(),
		GivenUp:   s.givenUp.Load(),
		Failures:  s.failures.Load(),
		Pending:   len(s.pending),
	}
}
