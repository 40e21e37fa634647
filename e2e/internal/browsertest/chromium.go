package browsertest

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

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

type chromium struct{ ctx context.Context }

// Start starts Chromium with an empty tab, until the test ends. The aliases are
// host names that lead to this machine.
func Start(t testing.TB, aliases ...string) *Page {
	t.Helper()
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options(aliases)...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)

	p := &Page{t: t, browser: chromium{ctx}}
	err := chromedp.Listen(ctx, func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			p.noteRequest(sent.Request.URL)
		}
	})
	p.check("starting chromium, which scripts/install-test-deps installs", err)
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Type == "error" || m.Type == "warning" {
				p.noteFault("console: " + m.Text + " " + m.URL)
			}
		}
	}()
	return p
}

func run[T any](c chromium, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (c chromium) open(address string) error {
	_, err := run(c, chromedp.Navigate(address))
	return err
}

func (c chromium) eval(expression string) (string, error) {
	return run(c, chromedp.Evaluate[string](expression))
}

func (c chromium) press(keys string) error {
	_, err := run(c, chromedp.KeyEvent(keys))
	return err
}

func (c chromium) tap(x, y float64) error {
	down := input.DispatchTouchEventParams{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}}
	if _, err := chromedp.Call(c.ctx, input.DispatchTouchEvent, down); err != nil {
		return err
	}
	up := input.DispatchTouchEventParams{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}}
	_, err := chromedp.Call(c.ctx, input.DispatchTouchEvent, up)
	return err
}

func (c chromium) show(s screen) error {
	viewport := chromedp.EmulateViewport(s.width, s.height)
	if s.touch {
		viewport = chromedp.EmulateViewport(s.width, s.height, chromedp.EmulateMobile, chromedp.EmulateTouch)
	}
	if _, err := run(c, viewport); err != nil {
		return err
	}
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: s.scheme}}
	_, err := chromedp.Call(c.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	return err
}

func (c chromium) screenshot() ([]byte, error) { return run(c, chromedp.FullScreenshot(100)) }
