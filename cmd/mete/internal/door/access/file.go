package access

import (
	"bytes"
	"fmt"
	"os"
	"strings"
)

// PEMStart marks text that may hold a key, and so must not be quoted.
const PEMStart = "-----BEGIN"

// A File is a PEM file.
type File struct {
	Setting string // the flag or variable that names it, for errors
	Path    string
}

// Read returns the file's text, without a byte order mark.
func (f File) Read() ([]byte, error) {
	if strings.Contains(f.Path, PEMStart) { // the error from opening it would quote the key
		return nil, fmt.Errorf("%s takes the name of a file, not its text", f.Setting)
	}
	text, err := os.ReadFile(f.Path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Setting, err)
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}
