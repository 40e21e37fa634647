package wire

import (
	"encoding/json/jsontext"
	"math/big"
	"regexp"
	"testing"
)

func FuzzScaleAgreesWithBigArithmetic(f *testing.F) {
	for _, seed := range []string{
		"0", "-0", "7", "-7.5", "900.0", "1e3", "1E+3", "25e-1", "0.000001", "0.0000001", "0e999",
		"1800000000.000013", "1.800000000000013e9", "9223372036854.775807", "9223372036854.775808", "1e13",
	} {
		f.Add(seed)
	}
	number := regexp.MustCompile(`^-?[0-9.]+([eE][-+]?[0-9]{1,3})?$`)
	f.Fuzz(func(t *testing.T, text string) {
		if !number.MatchString(text) || !jsontext.Value(text).IsValid() {
			return
		}
		r, _ := new(big.Rat).SetString(text)
		r.Mul(r, big.NewRat(1e6, 1))
		want := new(big.Int).Quo(r.Num(), r.Denom())
		n, exact, ok := scale([]byte(text), 6)
		if ok != (want.BitLen() < 64) || ok && (n != want.Int64() || exact != r.IsInt()) {
			t.Errorf("scale(%s, 6) = %d, %t, %t; want %v, %t", text, n, exact, ok, want, r.IsInt())
		}
	})
}
