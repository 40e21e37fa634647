//go:build unix

package listen

import (
	"math"
	"syscall"
)

// MaxOpenFiles returns how many files and sockets the process may have open.
func MaxOpenFiles() (int, error) {
	var limit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, math.MaxInt32)), err
}
