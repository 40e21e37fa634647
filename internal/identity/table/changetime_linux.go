package table

import (
	"io/fs"
	"syscall"
)

// changeTime moves even for a writer that puts the modification time back, as cp -p does.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
