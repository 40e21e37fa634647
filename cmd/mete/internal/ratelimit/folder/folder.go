// Package folder reads and follows envoyproxy/ratelimit's folder of YAML files.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/text/safeyaml"
)

// maxEntries is the most files and folders in a Folder. Their text may come to safeyaml.MaxSize.
const maxEntries = 10_000

// A Folder is a place where every file, at any depth, is one config.
type Folder struct {
	Path           string // RUNTIME_ROOT/RUNTIME_SUBDIRECTORY/RUNTIME_APPDIRECTORY
	IgnoreDotFiles bool
	// Namesakes adds what lies beside the folder under its name and a dot, such
	// as config.yaml, as that service does with RUNTIME_WATCH_ROOT.
	Namesakes bool

	Log    *slog.Logger // for Follow
	Failed func(error)  // if set, hears of each load that fails before Follow can apply it
}

// Read parses the folder's files, in the order of their names. Warnings tell of
// what is ignored. They come with an error too, which they may explain.
func (f Folder) Read() (configs []tree.Config, warnings []tree.Problem, err error) {
	return f.read().parse()
}

// A reading is the folder's content at one time.
type reading struct {
	files    []file
	warnings []tree.Problem
	err      error
}

type file struct{ path, text string }

func (r reading) parse() (configs []tree.Config, warnings []tree.Problem, err error) {
	if r.err != nil {
		return nil, r.warnings, r.err
	}
	p := parser{warnings: r.warnings}
	for _, f := range r.files {
		config, err := p.parse(f)
		if err != nil {
			return nil, p.warnings, err
		}
		configs = append(configs, config)
	}
	return configs, p.warnings, nil
}

// A reader makes one reading.
type reader struct {
	reading
	ignoreDotFiles bool
	entries        int
	size           int
}

func (f Folder) read() reading {
	r := reader{ignoreDotFiles: f.IgnoreDotFiles}
	path := filepath.Clean(f.Path)
	if f.Namesakes {
		r.err = r.addFolder(filepath.Dir(path), filepath.Base(path)+".")
	}
	if r.err != nil {
		return r.reading
	}
	_, err := os.Stat(path)
	onlyNamesakes := errors.Is(err, fs.ErrNotExist) && len(r.files) > 0
	if !onlyNamesakes {
		r.err = r.addFolder(path, "")
	}
	return r.reading
}

// addFolder adds the entries whose names start with prefix.
func (r *reader) addFolder(path, prefix string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		ignored := r.ignoreDotFiles && strings.HasPrefix(entry.Name(), ".")
		if ignored || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		if err := r.addEntry(filepath.Join(path, entry.Name()), entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) addEntry(path string, entry fs.DirEntry) error {
	r.entries++
	if r.entries > maxEntries {
		return &tree.Problem{Source: path, Text: fmt.Sprintf("there are more than %d files and folders", maxEntries)}
	}
	if entry.IsDir() {
		return r.addFolder(path, "")
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		r.warn(path, "the link leads nowhere, and is ignored")
	case err != nil:
		return err
	case entry.Name() == "..data":
		r.warn(path, "a ConfigMap shows each file twice; set RUNTIME_IGNOREDOTFILES=true")
	case info.IsDir():
		r.warn(path, "a link to a folder is ignored")
	case !info.Mode().IsRegular(): // opening a pipe could wait for ever
		r.warn(path, "this is not a regular file, and is ignored")
	default:
		return r.addFile(path)
	}
	return nil
}

func (r *reader) warn(path, text string) {
	r.warnings = append(r.warnings, tree.Problem{Source: path, Text: text})
}

func (r *reader) addFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, int64(safeyaml.MaxSize-r.size+1)))
	if err != nil {
		return err
	}
	r.size += len(text)
	if r.size > safeyaml.MaxSize {
		return &tree.Problem{Source: path, Text: fmt.Sprintf("the files come to more than %d MiB", safeyaml.MaxSize>>20)}
	}
	r.files = append(r.files, file{path, string(text)})
	return nil
}
