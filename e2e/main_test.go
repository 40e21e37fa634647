package e2e

import (
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

func TestMain(m *testing.M) { metetest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
