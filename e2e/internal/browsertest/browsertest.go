// Package browsertest drives headless Chromium for tests of pages.
package browsertest

import (
	"context"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// patience is long enough for a loaded machine.
const patience = time.Minute

// options are Chromium's. With them it finds no host but this machine, to which
// the aliases also lead.
func options(aliases []string) []chromedp.ExecAllocatorOption {
	var resolver strings.Builder
	for _, alias := range aliases {
		resolver.WriteString("MAP " + alias + " 127.0.0.1, ")
	}
	return append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", resolver.String()+"MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // the sandbox does not run as root
	)
}

// A Page is a tab in a browser of its own. Its methods fail the test on an error.
type Page struct {
	t   testing.TB
	ctx context.Context

	mu     sync.Mutex
	home   url.URL
	faults []string
}

// Start starts a browser with an empty tab, until the test ends. The aliases are
// host names that lead to this machine.
func Start(t testing.TB, aliases ...string) *Page {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options(aliases)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)

	p := &Page{t: t, ctx: ctx}
	if err := chromedp.Listen(ctx, p.noteRequest); err != nil {
		t.Fatalf("starting chromium, which scripts/install-test-deps installs: %v", err)
	}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" || m.Type == "warning" {
				p.mu.Lock()
				p.faults = append(p.faults, "console: "+m.Text+" "+m.URL)
				p.mu.Unlock()
			}
		}
	}()
	return p
}

func (p *Page) noteRequest(event any) {
	sent, ok := event.(*network.EventRequestWillBeSent)
	if !ok {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if u, err := url.Parse(sent.Request.URL); err != nil || u.Scheme != "data" && (u.Scheme != p.home.Scheme || u.Host != p.home.Host) {
		p.faults = append(p.faults, "request to another origin: "+sent.Request.URL)
	}
}

// Faults returns the console's errors and warnings and the requests to other
// origins, since it was last called.
func (p *Page) Faults() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	faults := p.faults
	p.faults = nil
	return faults
}

// Open loads a page. A user and password in the address answer a Basic prompt.
func (p *Page) Open(address string) {
	p.t.Helper()
	home, err := url.Parse(address)
	if err != nil {
		p.t.Fatal(err)
	}
	p.mu.Lock()
	p.home = *home
	p.mu.Unlock()
	run(p, "opening "+address, chromedp.Navigate(address))
}

// Eval returns the value of a JavaScript expression, as a string.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	return run(p, expression, chromedp.Evaluate[string]("String("+expression+")"))
}

// Wait returns once a JavaScript expression is true.
func (p *Page) Wait(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience / 2); p.Eval("Boolean("+expression+")") != "true"; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nfaults: %q\nthe page says:\n%s", expression, p.Faults(), p.Eval("document.body.innerText"))
		}
	}
}

// Type presses keys: "\t" is Tab, "\r" is Enter, and package chromedp/kb has the rest.
func (p *Page) Type(keys string) {
	p.t.Helper()
	run(p, "typing", chromedp.KeyEvent(keys))
}

func run[T any](p *Page, what string, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		p.t.Fatalf("%s: %v", what, err)
	}
	return value
}
