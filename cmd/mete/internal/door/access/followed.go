package access

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
)

// followed is a value that is parsed from files, and again when they change.
type followed[T any] struct {
	what    string // for the log
	files   []File
	parse   func(texts [][]byte) (*T, error)
	current atomic.Pointer[T]

	texts  [][]byte // that current came from
	logged string   // the error of the last reload
}

// load leaves the current value in place if it fails.
func (f *followed[T]) load() (changed bool, err error) {
	texts := make([][]byte, len(f.files))
	errs := make([]error, len(f.files))
	for i, file := range f.files {
		texts[i], errs[i] = file.Read()
	}
	if err := errors.Join(errs...); err != nil {
		return false, err
	}
	if slices.EqualFunc(texts, f.texts, bytes.Equal) {
		return false, nil
	}
	value, err := f.parse(texts)
	if err != nil {
		return false, err
	}
	f.texts = texts
	f.current.Store(value)
	return true, nil
}

// reload logs a change, and an error once.
func (f *followed[T]) reload(log *slog.Logger) {
	changed, err := f.load()
	if err != nil {
		if err.Error() != f.logged {
			log.Error(f.what+" not loaded; the old one is still served", "cause", err)
		}
		f.logged = err.Error()
		return
	}
	f.logged = ""
	if changed {
		log.Info(f.what + " loaded")
	}
}
