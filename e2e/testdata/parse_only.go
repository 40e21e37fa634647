// This file joins package main for TestCommandsInTheManualParse, and makes a
// mete that checks its command line and runs nothing.
package main

import (
	"os"

	"github.com/alecthomas/kong"
)

func init() {
	kong.Parse(&commands{}, kong.Name("mete"), kong.DefaultEnvars("METE")) // exits on a fault
	os.Exit(0)
}
