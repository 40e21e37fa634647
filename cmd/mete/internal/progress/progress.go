// Package progress shows on a terminal how far a long command has come.
package progress

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Unknown is the size of work whose end cannot be foreseen. It gets a spinner.
const Unknown = -1

// A Bar is drawn once a run has lasted a second.
type Bar struct {
	bar      *progressbar.ProgressBar
	showFrom time.Time
	unshown  atomic.Int64 // work that the bar has not been told of
	shown    atomic.Bool
}

// Bytes returns a bar for the bytes that are written to it.
func Bytes(terminal io.Writer, size int64) *Bar {
	return newBar(terminal, size, progressbar.OptionShowBytes(true))
}

// Rows returns a bar that counts an unknown number of rows.
func Rows(terminal io.Writer) *Bar {
	return newBar(terminal, Unknown, progressbar.OptionShowCount(), progressbar.OptionSetDescription("rows"))
}

func newBar(terminal io.Writer, size int64, options ...progressbar.Option) *Bar {
	options = append(options,
		progressbar.OptionSetWriter(terminal),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(200*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	return &Bar{bar: progressbar.NewOptions64(size, options...), showFrom: time.Now().Add(time.Second)}
}

// Add counts work that is done, from any goroutine.
func (p *Bar) Add(n int) {
	p.unshown.Add(int64(n))
	if time.Now().After(p.showFrom) {
		p.shown.Store(true)
		_ = p.bar.Add64(p.unshown.Swap(0)) // a log that grows overfills the bar, and is still read
	}
}

func (p *Bar) Write(b []byte) (int, error) {
	p.Add(len(b))
	return len(b), nil
}

// Close wipes the bar.
func (p *Bar) Close() error {
	if !p.shown.Load() {
		return nil
	}
	return errors.Join(p.bar.Exit(), p.bar.Clear())
}

// IsTerminal reports whether w is a terminal.
func IsTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
