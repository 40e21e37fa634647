//go:build !unix

package listen

import "math"

// MaxOpenFiles returns how many files and sockets the process may have open.
func MaxOpenFiles() (int, error) { return math.MaxInt32, nil }
