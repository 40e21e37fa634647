package identity

import "os"

// Bounds say where a source may read, each time that it does: a link can change, and a
// server can redirect, long after the rules were checked. The zero Bounds allow all.
type Bounds struct {
	// AllowURL returns an error for a URL that may not be fetched.
	AllowURL func(url string) error
	// OpenFile is [os.Open] for the files that may be read.
	OpenFile func(path string) (*os.File, error)
}

// CheckURL returns an error if the URL is out of bounds.
func (b Bounds) CheckURL(url string) error {
	if b.AllowURL == nil {
		return nil
	}
	return b.AllowURL(url)
}

// Open opens a file, unless it is out of bounds.
func (b Bounds) Open(path string) (*os.File, error) {
	if b.OpenFile == nil {
		return os.Open(path)
	}
	return b.OpenFile(path)
}
