package notation

import "strconv"

// ParseUnits reads an amount of a rule's units, as a person gives it: in a limit,
// or to a command.
func ParseUnits(text string) (int64, error) { return ParseCount(text) }

// FormatUnits writes an amount of a rule's units, so that [ParseUnits] reads it back.
func FormatUnits(n int64) string { return strconv.FormatInt(n, 10) }
