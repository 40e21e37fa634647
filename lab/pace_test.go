package lab

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/pace"
	"github.com/mete/mete/redisstore"
)

// BenchmarkPace has 100 callers want ten times what the real mete proxy admits,
// for 20 seconds from a cold start. They have a transport each and know nothing,
// or one between them, or a transport each and the limit in Redis.
func BenchmarkPace(b *testing.B) {
	binary := buildProgram(b, "..", "./cmd/mete")
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	for _, way := range []struct {
		name       string
		transports int
		shared     bool
	}{{"strangers", 100, false}, {"one-transport", 1, false}, {"redis", 100, true}} {
		for _, rate := range []int64{100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", way.name, rate), func(b *testing.B) {
				rules := writeTemp(b, "rules.yaml", fmt.Sprintf("rules: [{name: api, limit: %d/s}]", rate))
				url := startServer(b, binary, "proxy", "--rules", rules, "--upstream", upstream.URL, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
				var opts []pace.Option
				if way.shared {
					store := must(redisstore.Open(redistest.Start(b).URL))
					defer store.Close()
					opts = []pace.Option{pace.PerHost(mete.TokenBucket(rate, time.Second)), pace.WithStore("api", store)}
				}
				for b.Loop() {
					pacedCrowd(b, url, float64(rate), way.transports, opts)
				}
			})
		}
	}
}

// countedTransport counts the answers that come over the wire.
type countedTransport struct {
	http.Transport
	answers *atomic.Int64
}

func (t *countedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.Transport.RoundTrip(r)
	if err == nil {
		t.answers.Add(1)
	}
	return resp, err
}

func pacedCrowd(b *testing.B, url string, rate float64, transports int, opts []pace.Option) {
	const callers, length = 100, 20 * time.Second
	var attempts atomic.Int64
	clients := make([]http.Client, transports)
	for i := range clients {
		base := &countedTransport{http.Transport{MaxIdleConnsPerHost: callers}, &attempts}
		defer base.CloseIdleConnections()
		clients[i].Transport = must(pace.NewTransport(base, opts...))
	}
	ctx, cancel := context.WithCancel(b.Context())
	defer time.AfterFunc(length, cancel).Stop()
	every := time.Duration(callers / (10 * rate) * float64(time.Second))
	successes := make([]float64, callers)
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			for due := time.Now().Add(rand.N(every)); ctx.Err() == nil; due = due.Add(every) {
				time.Sleep(time.Until(due))
				resp, err := clients[i%transports].Do(must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil)))
				if err != nil {
					if ctx.Err() == nil {
						b.Error(err)
					}
					return
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				if resp.Body.Close(); resp.StatusCode == http.StatusOK {
					successes[i]++
				}
			}
		})
	}
	wg.Wait()
	var sum, squares float64
	for _, n := range successes {
		sum, squares = sum+n, squares+n*n
	}
	b.ReportMetric(100*sum/(rate*(length.Seconds()+1)), "%used") // the bucket starts full
	b.ReportMetric(float64(attempts.Load())/sum, "attempts/success")
	b.ReportMetric(sum*sum/squares/callers, "fairness")
	b.ReportMetric(0, "ns/op")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

// BenchmarkBandwidth reports how far each transfer's rate is from the one that
// was set. The streams copy equal amounts, and share one bandwidth.
func BenchmarkBandwidth(b *testing.B) {
	for _, rate := range []int64{10e3, 1e6, 50e6, 500e6} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(rateError(rate, time.Second, false, 32<<10), "%read")
				b.ReportMetric(rateError(rate, time.Second, true, 32<<10), "%write")
				b.ReportMetric(rateError(rate, 100*time.Millisecond, false, 32<<10), "%read-100ms")
				b.ReportMetric(rateError(rate, 100*time.Millisecond, true, 32<<10), "%write-100ms")
				b.ReportMetric(rateError(rate, time.Second, true, 512, 4<<10, 32<<10, 64<<20), "%four-writers")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

func rateError(rate int64, length time.Duration, write bool, buffers ...int) float64 {
	bandwidth := must(pace.NewBandwidth(rate))
	each := int64(math.Round(float64(rate)*length.Seconds())) / int64(len(buffers))
	var copies []func()
	for _, size := range buffers {
		r, w, buf := io.LimitReader(endless{}, each), io.Writer(struct{ io.Writer }{io.Discard}), make([]byte, size)
		if write {
			w = bandwidth.Writer(context.Background(), w)
		} else {
			r = bandwidth.Reader(context.Background(), r)
		}
		copies = append(copies, func() { must(io.CopyBuffer(w, r, buf)) })
	}
	var wg sync.WaitGroup
	start := time.Now()
	for _, run := range copies {
		wg.Go(run)
	}
	wg.Wait()
	return 100 * (length.Seconds()/time.Since(start).Seconds() - 1)
}
