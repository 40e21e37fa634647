// Package atomicfile replaces a file in one step, on any system.
package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Replace has write fill a new file beside path, and renames it to path. If
// that fails, path is as it was and the new file is gone.
func Replace(path string, create func() (*os.File, error), write func(*os.File) error) error {
	temp, err := create()
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := errors.Join(write(temp), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

// Probe finds out whether create will work, and leaves nothing on disk.
func Probe(create func() (*os.File, error)) error {
	temp, err := create()
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

// syncFolder makes a rename outlast a power cut. Windows cannot sync a folder.
func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
