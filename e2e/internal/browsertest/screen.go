package browsertest

import (
	"fmt"
	"os"
	"strconv"
)

type screen struct {
	width, height int64
	scheme        string
	touch         bool
}

// Window sets the window's size, and the colour scheme: "light" or "dark".
func (p *Page) Window(width, height int64, scheme string) {
	p.t.Helper()
	p.check("resizing", p.browser.show(screen{width: width, height: height, scheme: scheme}))
}

// Phone makes the window a touch screen of 360 by 740 px. A page that is too
// wide widens innerWidth there, so compare with 360.
func (p *Page) Phone(scheme string) {
	p.t.Helper()
	p.check("resizing", p.browser.show(screen{width: 360, height: 740, scheme: scheme, touch: true}))
}

// aim returns the middle of an element. It sets window.tapHit at the next click,
// and cancels one that misses.
const aim = `(element => {
	window.tapHit = undefined;
	addEventListener("click", (event) => {
		window.tapHit = element.contains(event.target);
		if (window.tapHit) return;
		event.preventDefault();
		event.stopPropagation();
	}, {capture: true, once: true});
	element.scrollIntoView({block: "center", behavior: "instant"});
	const box = element.getBoundingClientRect();
	return [box.x + box.width / 2, box.y + box.height / 2];
})`

// Tap waits to see the first element that a selector finds, and touches its middle.
// A live page can move under the finger, so a miss is tried again.
func (p *Page) Tap(selector string) {
	p.t.Helper()
	element := "document.querySelector(" + strconv.Quote(selector) + ")"
	for range 5 {
		p.Wait(element + "?.checkVisibility()")
		var x, y float64
		_, err := fmt.Sscanf(p.Eval(aim+"("+element+")"), "%g,%g", &x, &y)
		p.check("finding "+selector, err)
		p.check("tapping "+selector, p.browser.tap(x, y))
		p.Wait("window.tapHit !== undefined")
		if p.Eval("window.tapHit") == "true" {
			return
		}
	}
	p.t.Fatalf("something covers %s", selector)
}

// Screenshot saves the whole page as a PNG file.
func (p *Page) Screenshot(path string) {
	p.t.Helper()
	picture, err := p.browser.screenshot()
	p.check("taking a screenshot", err)
	p.check("saving a screenshot", os.WriteFile(path, picture, 0o644))
}
