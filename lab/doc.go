// Package lab holds benchmarks beside other limiters. It is its own module, so
// that none of those enters a user's build.
package lab
