package main

import (
	"cmp"
	"fmt"
	"math"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// engineFlags are the flags of every command that decides.
type engineFlags struct {
	Rules     string   `required:"" placeholder:"FILE" help:"The rule file. For serve and proxy, store means the rules pushed to Redis."`
	MaxMemory byteSize `default:"256MiB" help:"The memory budget for usage. Past it, new keys are unavailable."`
}

// digestSecret returns what a node encrypts digests under, or "" to leave that
// to the process.
func digestSecret(adminToken access.Token) string {
	var own access.Token
	_ = own.UnmarshalText([]byte(os.Getenv("METE_DIGEST_SECRET"))) // it only trims, and never fails
	return cmp.Or(own.Reveal(), adminToken.Reveal())
}

// byteSize is a number of bytes, written as in 512MiB or 1GB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n == 0 || n > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 512MiB or 1GB", text)
	}
	*b = byteSize(n)
	return nil
}
