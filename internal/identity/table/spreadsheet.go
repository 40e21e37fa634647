package table

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// This file refuses cells whose true text a spreadsheet or an export has lost. Taken
// as they are, they would merge tenants, or make a key that anyone can guess.

var (
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[eE]\+\d+$`)
	// formatted is a whole number with thousands separators, or with zeros for decimals.
	// An IPv4 address, or a version such as 2.0, is neither.
	formatted = regexp.MustCompile(`^(` +
		`[1-9]\d{0,2}([,'’\x{a0}\x{202f}]\d{3})+([.,]00?)?|` +
		`[1-9]\d{0,2}((\.\d{3}){1,2}|(\.\d{3}){4,})(,00?)?|` +
		`\d{3,}[.,]00?)$`)

	formulaErrors = []string{"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"}
	notKeys       = []string{"null", `\N`, "n/a", "nan", "none", "-", "total", "grand total"}
)

func checkCell(text string) error {
	if strings.HasPrefix(text, "#") && slices.Contains(formulaErrors, text) {
		return errors.New("holds a spreadsheet's error, such as #N/A or #REF!; mend the formula")
	}
	if strings.Contains(text, "+") && scientific.MatchString(text) {
		return errors.New("is in scientific notation, such as 1.23E+15, as a spreadsheet writes a long number " +
			"when it drops digits; import the original again with that column as text")
	}
	if isPunctuatedNumber(text) && formatted.MatchString(text) {
		return errors.New("is formatted as a number, such as 1,234 or 1234.0; save that column as plain digits")
	}
	return nil
}

func checkKey(key string) error {
	for _, word := range notKeys {
		if len(key) == len(word) && strings.EqualFold(key, word) {
			return errors.New("is a word such as NULL, N/A or Total, which anyone could send; remove the row")
		}
	}
	return checkCell(key)
}

// isPunctuatedNumber spares most cells the regular expression.
func isPunctuatedNumber(text string) bool {
	hasLetter := strings.ContainsFunc(text, func(r rune) bool { return 'A' <= r && r <= 'z' })
	return !hasLetter && strings.Trim(text, "0123456789") != ""
}
