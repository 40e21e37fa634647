// Pictures draws the pictures of the docs into a folder, by running
// the limiters on a fake clock.
package main

//go:generate go run . ../../../../docs/pictures

import (
	"fmt"
	"html"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/logs/chart"
)

var pictures = map[string]func() picture{
	"bursts.svg":   bursts,
	"boundary.svg": boundary,
	"warmup.svg":   warmup,
	"database.svg": database,
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: pictures FOLDER")
	}
	for name, draw := range pictures {
		path := filepath.Join(os.Args[1], name)
		if err := os.WriteFile(path, []byte(draw().String()), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

type picture struct {
	title string
	// alt says what the picture shows, with the figures that the limiters gave.
	alt                 string
	left, right, height int // the margins beside the canvas, and the whole height
	canvas              *chart.Canvas
}

const width = 800

// A picture paints its own background, since a page's theme need not be the system's.
const style = `
svg { --card: #fff; --line: #e3e6eb; --text: #181d25; --soft: #5d6775; --allowed: #1f6fc4; --refused: #c4430a }
@media (prefers-color-scheme: dark) {
  svg { --card: #171b21; --line: #333a45; --text: #e6e9ee; --soft: #98a2b0; --allowed: #62aaf5; --refused: #ff8f52 }
}
text { font: 13px Inter, system-ui, sans-serif; fill: var(--tone, var(--soft)) }
line, path { fill: none; stroke: var(--tone, var(--soft)); stroke-width: 2; vector-effect: non-scaling-stroke }
rect { fill: var(--tone, var(--soft)) }
.card { fill: var(--card); stroke: var(--line) }
.allowed { --tone: var(--allowed) }
.refused { --tone: var(--refused) }
.plain { --tone: var(--text) }
.title { font-size: 16px }
.title, .bold { font-weight: 600 }
.end { text-anchor: end }
.middle { text-anchor: middle }
.grid { stroke: var(--line); stroke-width: 1 }
.mark { stroke-width: 1; stroke-dasharray: 4 3 }
.wash { fill-opacity: .12 }
`

func (p picture) String() string {
	var b strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&b, format+"\n", args...) }
	title := html.EscapeString(p.title)
	line(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" role="img">`,
		width, p.height, width, p.height)
	line(`<!-- Made by go generate ./cmd/mete/internal/pictures -->`)
	line(`<title>%s</title>`, title)
	line(`<desc>%s</desc>`, html.EscapeString(p.alt))
	line(`<style>%s</style>`, style)
	line(`<rect class="card" x=".5" y=".5" width="%d" height="%d" rx="10"/>`, width-1, p.height-1)
	line(`<text class="plain title" x="20" y="32">%s</text>`, title)
	line(`<svg x="%d" width="%d" overflow="visible">`, p.left, width-p.left-p.right)
	line(`%s</svg>`, p.canvas)
	line(`</svg>`)
	return b.String()
}
