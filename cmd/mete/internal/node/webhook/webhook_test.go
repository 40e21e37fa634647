package webhook

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/rules"
)

const (
	secret  = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	address = "http://me:hunter2@127.0.0.1:1/hunter3?key=hunter4"
)

// A rig is a sender whose receiver is a function. That gives a status, or 0 to be down.
type rig struct {
	*Sender
	logged bytes.Buffer
	answer func(r *http.Request) int

	mu       sync.Mutex
	attempts map[string][]time.Time
}

func newRig(t *testing.T, answer func(*http.Request) int) *rig {
	r := &rig{answer: answer, attempts: map[string][]time.Time{}}
	var err error
	r.Sender, err = New(address, secret, slog.New(slog.NewTextHandler(&r.logged, nil)))
	if err != nil {
		t.Fatal(err)
	}
	r.receiver.client.Transport = r
	t.Cleanup(func() {
		if log := r.logged.String(); strings.Contains(log, "hunter") || strings.Contains(log, "MfKQ") {
			t.Errorf("the log has a secret: %s", log)
		}
	})
	return r
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	id := request.Header.Get("Webhook-Id")
	r.mu.Lock()
	r.attempts[id] = append(r.attempts[id], time.Now())
	r.mu.Unlock()
	status := r.answer(request)
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	response := httptest.NewRecorder()
	response.Header().Set("Location", "/elsewhere")
	response.WriteHeader(status)
	return response.Result(), nil
}

func (r *rig) send(events int) {
	for i := range events {
		r.Send(rules.Event{ID: "evt_" + strconv.Itoa(i)})
	}
}

func (r *rig) want(t *testing.T, want Stats) {
	t.Helper()
	got := r.Stats()
	got.Failures = 0
	if got != want {
		t.Errorf("%+v, want %+v", got, want)
	}
}

func hang(r *http.Request) int {
	<-r.Context().Done()
	return 0
}

func TestAReceiverThatIsDownIsTriedWithinSecondsAndForAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, func(*http.Request) int { return 0 })
		r.send(1)
		time.Sleep(2 * time.Hour)
		r.Close()
		r.want(t, Stats{GivenUp: 1})
		times := r.attempts["evt_0"]
		second, last := times[1].Sub(times[0]), times[len(times)-1].Sub(times[0])
		if second > 2*time.Second || last < time.Hour || len(times) > 30 {
			t.Errorf("%d attempts, the second after %v and the last after %v", len(times), second, last)
		}
		if got := r.Stats().Failures; got != uint64(len(times)) {
			t.Errorf("%d failures of %d attempts", got, len(times))
		}
		if !strings.Contains(r.logged.String(), `did not take it" id=evt_0 cause="connection refused"`) {
			t.Errorf("the log is %s", &r.logged)
		}
	})
}

func TestAFlappingReceiverGetsEachEventOnceWithAFreshTimestamp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken sync.Map
		r := newRig(t, func(r *http.Request) int {
			now := time.Now().Unix()
			id := r.Header.Get("Webhook-Id")
			body, _ := io.ReadAll(r.Body)
			if r.Header.Get("Webhook-Timestamp") != strconv.FormatInt(now, 10) || !bytes.Contains(body, []byte(id)) {
				t.Errorf("at %d: %v %s", now, r.Header, body)
			}
			status := []int{0, 503, 307, 429, 204, 200}[now%6]
			if status/100 == 2 {
				if _, again := taken.LoadOrStore(id, true); again {
					t.Errorf("%s came twice", id)
				}
			}
			return status
		})
		r.send(20)
		time.Sleep(time.Hour)
		r.Close()
		stats := r.Stats()
		if stats.Delivered+stats.GivenUp != 20 || stats.Delivered < 18 || stats.Failures < 20 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestASlowReceiverIsWaitedForButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovers := time.Now().Add(time.Minute)
		r := newRig(t, func(r *http.Request) int {
			if time.Now().Before(recovers) {
				return hang(r)
			}
			time.Sleep(10 * time.Second)
			return http.StatusOK
		})
		began := time.Now()
		r.send(100)
		if waited := time.Since(began); waited > 0 {
			t.Errorf("Send waited for %v", waited)
		}
		time.Sleep(10 * time.Minute)
		r.want(t, Stats{Delivered: 100})
		r.Close()
	})
}

func TestAFullQueueDropsAndAStopIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, hang)
		r.send(maxPending + 2)
		r.want(t, Stats{Pending: maxPending, Dropped: 2})
		began := time.Now()
		r.Close()
		if took := time.Since(began); took != flushTime {
			t.Errorf("Close took %v", took)
		}
		r.want(t, Stats{GivenUp: maxPending, Dropped: 2})
		if got := strings.Count(r.logged.String(), "queue is full"); got != 2 {
			t.Errorf("%d drops were logged", got)
		}
	})
}

func TestAStopSendsWhatWaitsForARetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recovers := time.Now().Add(20 * time.Minute)
		r := newRig(t, func(*http.Request) int {
			if time.Now().Before(recovers) {
				return 0
			}
			return http.StatusOK
		})
		r.send(3)
		time.Sleep(time.Until(recovers))
		r.Close()
		r.want(t, Stats{Delivered: 3})
	})
}

func TestBadSettingsAreNamedAndNotRepeated(t *testing.T) {
	for _, c := range []struct{ url, secret, want string }{
		{"hunter2", secret, "--webhook must"},
		{"ftp://hunter2", secret, "--webhook must"},
		{"http://me:hunter2%@127.0.0.1", secret, "--webhook must"},
		{address, "", "needs METE_WEBHOOK_SECRET"},
		{address, "hunter2hunter2hunter2hunter2", "must be whsec_"},
		{address, "whsec_hunter22", "at least 16 bytes"},
	} {
		_, err := New(c.url, c.secret, nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q, %q: %v", c.url, c.secret, err)
		}
	}
}
