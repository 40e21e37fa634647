package redisurl

import (
	"fmt"
	"strings"
)

// TooOld reports whether err is the reply of a Redis before 7.0 to a script that
// starts with "#!lua". The script did not run.
func TooOld(err error) bool {
	return strings.Contains(err.Error(), "user_script:1: unexpected symbol near '#'")
}

// ExplainVersion returns err, with what to do about it if it is [TooOld].
func ExplainVersion(err error) error {
	if !TooOld(err) {
		return err
	}
	return fmt.Errorf("this Redis is too old: mete needs Redis 7 or later, or Valkey: %w", err)
}
