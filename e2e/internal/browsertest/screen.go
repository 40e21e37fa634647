package browsertest

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// Window sets the window's size, and the colour scheme: "light" or "dark".
func (p *Page) Window(width, height int64, scheme string) {
	p.t.Helper()
	run(p, "resizing", chromedp.EmulateViewport(width, height))
	p.prefer(scheme)
}

// Phone makes the window a touch screen of 360 by 740 px. A page that is too
// wide widens innerWidth there, so compare with 360.
func (p *Page) Phone(scheme string) {
	p.t.Helper()
	run(p, "resizing", chromedp.EmulateViewport(360, 740, chromedp.EmulateMobile, chromedp.EmulateTouch))
	p.prefer(scheme)
}

func (p *Page) prefer(scheme string) {
	p.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
	p.check(err)
}

// Tap scrolls to the first element that a selector finds, and touches its middle.
func (p *Page) Tap(selector string) {
	p.t.Helper()
	element := "document.querySelector(" + strconv.Quote(selector) + ")"
	p.Wait(element)
	middle := p.Eval(`(element => {
		element.scrollIntoView({block: "center", behavior: "instant"});
		const box = element.getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(` + element + `)`)
	var finger input.TouchPoint
	_, err := fmt.Fscanf(strings.NewReader(middle), "%g,%g", &finger.X, &finger.Y)
	p.check(err)
	for _, event := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{&finger}},
		{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		_, err := chromedp.Call(p.ctx, input.DispatchTouchEvent, event)
		p.check(err)
	}
}

// Screenshot saves the whole page as a PNG file.
func (p *Page) Screenshot(path string) {
	p.t.Helper()
	p.check(os.WriteFile(path, run(p, "taking a screenshot", chromedp.FullScreenshot(100)), 0o644))
}

func (p *Page) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}
