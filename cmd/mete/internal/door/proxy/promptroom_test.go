package proxy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
)

func (g *rig) promptBytes() int64 {
	g.prompts.mu.Lock()
	defer g.prompts.mu.Unlock()
	return g.prompts.used
}

func TestOneCallersStalledUploadsLeaveRoomForOthers(t *testing.T) {
	accounts := filepath.Join(t.TempDir(), "accounts.csv")
	if err := os.WriteFile(accounts, []byte("key,tenant\na0,a\na1,a\nb,b\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	verified := fmt.Sprintf("lookups: {accounts: {by: key, file: %q}}\n", accounts) +
		"attributes: {key: {header: X-Key}, tenant: {lookup: accounts}}\n"
	const rule = "rules: [{name: tokens, limit: 10000/day, cost: llm.tokens, %s}]"
	for name, c := range map[string]struct {
		rules    string
		stalling [2]string
		other    string
	}{
		"a tenant with two keys": {verified + fmt.Sprintf(rule, "key: [tenant], require: true"), [2]string{"X-Key: a0", "X-Key: a1"}, "X-Key: b"},
		"a key":                  {verified + fmt.Sprintf(rule, "key: [tenant]"), [2]string{"X-Key: a0", "X-Key: a0"}, "X-Key: b"},
		"invented keys":          {verified + fmt.Sprintf(rule, "key: [tenant]"), [2]string{"X-Key: x", "X-Key: y"}, "X-Key: b"},
	} {
		inBubble(t, name, func(t *testing.T) {
			const size, each = 16 << 10, 1 << 10
			g := startInBubble(t, c.rules, answersChat, func(g *rig) { g.prompts.size = size })
			defer g.engine.Close()
			for i := range size / each {
				g.request("POST "+chatPath, c.stalling[i%2], fmt.Sprint("Content-Length: ", each-1))
				synctest.Wait()
			}
			if held := g.promptBytes(); held != size/2 {
				t.Errorf("it holds %d bytes of %d", held, size)
			}
			g.expectError(g.post(chatPath, chat, c.stalling[0]), http.StatusServiceUnavailable, "try again")
			if r := g.post(chatPath, chat, c.other).reply(); r.status != http.StatusOK {
				t.Errorf("another caller got %d", r.status)
			}
		})
	}
}
