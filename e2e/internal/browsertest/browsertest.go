// Package browsertest drives headless Chromium and Firefox for tests of pages.
// Neither can reach any host but this machine.
package browsertest

import (
	"net/url"
	"sync"
	"testing"
	"time"
)

// patience is long enough for a loaded machine.
const patience = 2 * time.Minute

// A browser has one tab.
type browser interface {
	open(address string) error
	// eval takes an expression whose value is a string.
	eval(expression string) (string, error)
	press(keys string) error
	tap(x, y float64) error
	show(screen) error
	screenshot() ([]byte, error)
}

// A Page is a tab in a browser of its own. Its methods fail the test on an error.
type Page struct {
	t       testing.TB
	browser browser

	mu     sync.Mutex
	home   url.URL
	faults []string
}

// InEach runs a test in Chromium, and then in Firefox.
func InEach(t *testing.T, test func(*testing.T, *Page)) {
	t.Run("Chromium", func(t *testing.T) { test(t, Start(t)) })
	t.Run("Firefox", func(t *testing.T) { test(t, StartFirefox(t)) })
}

func (p *Page) noteFault(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, text)
}

func (p *Page) noteRequest(address string) {
	p.mu.Lock()
	home := p.home
	p.mu.Unlock()
	u, err := url.Parse(address)
	isOwn := err == nil && (u.Scheme == "data" || u.Scheme == home.Scheme && u.Host == home.Host)
	if !isOwn {
		p.noteFault("request to another origin: " + address)
	}
}

// Faults returns the console's errors and warnings and the requests to other
// origins, since it was last called. Only Chromium counts a failed request.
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
	p.check("opening "+address, err)
	p.mu.Lock()
	p.home = *home
	p.mu.Unlock()
	p.check("opening "+address, p.browser.open(address))
}

// Eval returns the value of a JavaScript expression, as a string.
func (p *Page) Eval(expression string) string {
	p.t.Helper()
	value, err := p.browser.eval("String(" + expression + ")")
	p.check(expression, err)
	return value
}

// Wait returns once a JavaScript expression is true.
func (p *Page) Wait(expression string) {
	p.t.Helper()
	deadline := time.Now().Add(patience / 4)
	for p.Eval("Boolean("+expression+")") != "true" {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nfaults: %q\nthe page says:\n%s",
				expression, p.Faults(), p.Eval("document.body.innerText"))
		}
		time.Sleep(25 * time.Millisecond)
	}
}

// Type presses keys: "\t" is Tab and "\r" is Enter. For Chromium, package chromedp/kb has the rest.
func (p *Page) Type(keys string) {
	p.t.Helper()
	p.check("typing", p.browser.press(keys))
}

func (p *Page) check(what string, err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("%s: %v", what, err)
	}
}
