package logs

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// unknownSize makes progressbar draw a spinner.
const unknownSize = -1

// progress draws a bar for the bytes written to it, once a run has lasted a second.
type progress struct {
	bar      *progressbar.ProgressBar
	showFrom time.Time
	unshown  int // bytes that the bar has not been told of
	shown    atomic.Bool
}

func newProgress(terminal io.Writer, size int64) *progress {
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(terminal),
		progressbar.OptionShowBytes(true),
		progressbar.OptionClearOnFinish(),
		progressbar.OptionThrottle(200*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)
	return &progress{bar: bar, showFrom: time.Now().Add(time.Second)}
}

func (p *progress) Write(b []byte) (int, error) {
	p.unshown += len(b)
	if time.Now().After(p.showFrom) {
		p.shown.Store(true)
		_ = p.bar.Add(p.unshown) // a log that grows overfills the bar, and is still read
		p.unshown = 0
	}
	return len(b), nil
}

func (p *progress) Close() error {
	if !p.shown.Load() {
		return nil
	}
	return errors.Join(p.bar.Exit(), p.bar.Clear())
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
