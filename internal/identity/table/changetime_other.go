//go:build !linux

package table

import "io/fs"

// changeTime is not portable, so elsewhere the modification time has to do.
func changeTime(fs.FileInfo) int64 { return 0 }
