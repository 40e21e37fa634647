package report

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/node/atomicfile"
)

// A File is a place where a report can be saved.
type File struct {
	path string
	mode fs.FileMode
	from Sources
}

// Prepare checks that a report can be saved at path and would replace none of
// its sources. It leaves nothing on disk.
func Prepare(path string, from Sources) (*File, error) {
	// A report names clients, so a new one is its owner's alone.
	f := &File{path: path, mode: 0o600, from: from}
	if err := f.check(); err != nil {
		return nil, cannotWrite(path, err)
	}
	return f, nil
}

func (f *File) check() error {
	if f.path == "-" {
		return errors.New("name a file, such as report.html")
	}
	old, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return atomicfile.Probe(f.createTemp)
	}
	if err != nil {
		return err
	}
	if err := f.mayReplace(old); err != nil {
		return err
	}
	f.mode = old.Mode().Perm()
	// A rename would replace a link, and not its target.
	f.path, err = filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	return atomicfile.Probe(f.createTemp)
}

func (f *File) mayReplace(old fs.FileInfo) error {
	for _, source := range append([]string{f.from.Rules, f.from.Against}, f.from.Logs...) {
		info, err := os.Stat(source)
		if source == "-" {
			info, err = os.Stdin.Stat()
		}
		if err == nil && os.SameFile(old, info) {
			return fmt.Errorf("it would replace the input %s", source)
		}
	}
	if !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	// In "--report *.log", the shell makes the first log the report's name.
	ext := strings.ToLower(filepath.Ext(f.path))
	if old.Size() > 0 && ext != ".html" && ext != ".htm" {
		return errors.New("it would replace a file whose name does not end in .html")
	}
	// A rename would pass over a file's being read-only.
	file, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// Save writes the report in one step: after an error, an earlier one is as it was.
func (f *File) Save(s *replay.Summary) error {
	err := atomicfile.Replace(f.path, f.createTemp, func(temp *os.File) error {
		return errors.Join(Write(temp, s, f.from), temp.Chmod(f.mode))
	})
	if err != nil {
		return cannotWrite(f.path, err)
	}
	return nil
}

func (f *File) createTemp() (*os.File, error) {
	return os.CreateTemp(filepath.Dir(f.path), ".mete-report-*")
}

// cannotWrite names the report, and not the temporary file.
func cannotWrite(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot write the report to %s: %w", path, err)
}
