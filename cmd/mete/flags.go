package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/rulefile"
)

// engineFlags are the flags of every command that decides.
type engineFlags struct {
	Rules string `required:"" placeholder:"FILE" help:"The rule file. For serve and proxy, store means the rules pushed to Redis."`
	memoryFlag
}

type memoryFlag struct {
	MaxMemory byteSize `default:"256MiB" help:"The memory budget for usage. Past a rule's part of it, on_failure decides its new keys."`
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

func checkNodes(n int64) error {
	if n < 1 || n > 1_000_000 {
		return errors.New("--nodes must be from 1 to 1,000,000")
	}
	return nil
}

// readRuleFile is for commands that read a file once. Nodes log its warnings.
func readRuleFile(path string, warnTo io.Writer) (*rulefile.File, error) {
	file, err := rulefile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, w := range file.Warnings() {
		fmt.Fprintln(warnTo, w)
	}
	return file, nil
}
