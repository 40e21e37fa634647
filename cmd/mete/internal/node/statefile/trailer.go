package statefile

import "errors"

// A trailer is bytes after the snapshot, which one run hands to the next only once.

// TakeTrailer returns the trailer that the file had when it was opened. The file
// no longer has it, so a crash cannot make it count twice.
func (f *File) TakeTrailer() []byte {
	trailer := f.inherited
	f.inherited = nil
	return trailer
}

// CloseWith is [File.Close], and leaves the trailer for the next run.
func (f *File) CloseWith(trailer []byte) error {
	f.stopSaving()
	if len(trailer) > 0 {
		f.trailer = trailer
		f.saved = nil
	}
	return errors.Join(f.save(), f.lock.Unlock())
}
