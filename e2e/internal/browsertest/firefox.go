package browsertest

import (
	_ "embed"
	"encoding/json/v2"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
)

//go:embed firefox.js
var preferences string

type firefox struct {
	session
	// The browsing contexts of the page, and of the window around it.
	tab, window string
}

// StartFirefox starts Firefox with an empty tab, until the test ends.
func StartFirefox(t testing.TB) *Page {
	t.Helper()
	f := &firefox{}
	p := &Page{t: t, browser: f}
	address, err := launchFirefox(t)
	p.check("starting firefox-esr, which scripts/install-test-deps installs", err)

	f.socket, _, err = websocket.Dial(t.Context(), address, nil) //nolint:bodyclose // the socket has the body
	p.check("connecting to Firefox", err)
	t.Cleanup(func() { _ = f.socket.CloseNow() })
	f.socket.SetReadLimit(-1)
	f.replies = make(chan message, 1)
	go f.listen(func(event message) {
		switch {
		case event.Method == "network.beforeRequestSent":
			p.noteRequest(event.Params.Request.URL)
		case event.Params.Level == "error", event.Params.Level == "warn":
			p.noteFault("console: " + event.Params.Text)
		}
	})

	p.check("starting a session", f.call("session.new", object{"capabilities": object{}}, nil))
	f.tab, err = f.firstContext(object{})
	p.check("finding the tab", err)
	f.window, err = f.firstContext(object{"moz:scope": "chrome"})
	p.check("finding the window", err)
	events := object{"events": []string{"log.entryAdded", "network.beforeRequestSent"}, "contexts": []string{f.tab}}
	p.check("listening to the tab", f.call("session.subscribe", events, nil))
	return p
}

// launchFirefox returns the address at which a new Firefox takes commands.
func launchFirefox(t testing.TB) (string, error) {
	deadEnd := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(deadEnd.Close)
	port := strconv.Itoa(deadEnd.Listener.Addr().(*net.TCPAddr).Port)
	profile, err := os.MkdirTemp("", "firefox")
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { _ = os.RemoveAll(profile) }) // t.TempDir fails if a dying process still writes
	err = os.WriteFile(filepath.Join(profile, "user.js"), []byte(strings.ReplaceAll(preferences, "DEAD_END", port)), 0o600)
	if err != nil {
		return "", err
	}

	// System access lets a test change preferences, as BiDi has no command for the colour scheme.
	process := exec.Command("firefox-esr", "--headless", "--no-remote", "--profile", profile,
		"--remote-debugging-port", "0", "--remote-allow-system-access", "about:blank")
	// Without the second, a release ignores the preference services.settings.server.
	process.Env = append(os.Environ(), "HOME="+profile, "MOZ_REMOTE_SETTINGS_DEVTOOLS=1", "MOZ_CRASHREPORTER_DISABLE=1")
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := process.Start(); err != nil {
		return "", err
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-process.Process.Pid, syscall.SIGKILL) // fails only if it has ended
		_ = process.Wait()
	})

	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(25 * time.Millisecond) {
		var server struct {
			Port int `json:"ws_port"`
		}
		text, err := os.ReadFile(filepath.Join(profile, "WebDriverBiDiServer.json"))
		if err == nil && json.Unmarshal(text, &server) == nil {
			return fmt.Sprintf("ws://127.0.0.1:%d/session", server.Port), nil
		}
	}
	return "", errors.New("it never listened")
}

func (f *firefox) firstContext(scope object) (string, error) {
	var tree struct {
		Contexts []struct {
			ID string `json:"context"`
		} `json:"contexts"`
	}
	if err := f.call("browsingContext.getTree", scope, &tree); err != nil {
		return "", err
	}
	if len(tree.Contexts) == 0 {
		return "", errors.New("there is none")
	}
	return tree.Contexts[0].ID, nil
}

func (f *firefox) open(address string) error {
	return f.call("browsingContext.navigate", object{"context": f.tab, "url": address, "wait": "complete"}, nil)
}

func (f *firefox) eval(expression string) (string, error) { return f.evalIn(f.tab, expression) }

func (f *firefox) evalIn(context, expression string) (string, error) {
	var answer struct {
		Result struct {
			Value string `json:"value"`
		} `json:"result"`
		Exception struct {
			Text string `json:"text"`
		} `json:"exceptionDetails"`
	}
	params := object{"expression": expression, "target": object{"context": context}, "awaitPromise": true}
	err := f.call("script.evaluate", params, &answer)
	if answer.Exception.Text != "" {
		err = errors.New(answer.Exception.Text)
	}
	return answer.Result.Value, err
}

// webDriverKeys spells Tab and Enter.
var webDriverKeys = strings.NewReplacer("\t", "\uE004", "\r", "\uE006")

func (f *firefox) press(keys string) error {
	// The address bar has the focus at the start, and after a Tab past the page's end.
	if _, err := f.evalIn(f.window, "gBrowser.selectedBrowser.focus()"); err != nil {
		return err
	}
	var actions []object
	for _, key := range webDriverKeys.Replace(keys) {
		actions = append(actions, object{"type": "keyDown", "value": string(key)})
		actions = append(actions, object{"type": "keyUp", "value": string(key)})
	}
	return f.perform(object{"type": "key", "id": "keyboard", "actions": actions})
}

func (f *firefox) tap(x, y float64) error {
	actions := []object{
		{"type": "pointerMove", "x": int(x), "y": int(y)},
		{"type": "pointerDown", "button": 0},
		{"type": "pointerUp", "button": 0},
	}
	finger := object{"pointerType": "touch"}
	return f.perform(object{"type": "pointer", "id": "finger", "parameters": finger, "actions": actions})
}

func (f *firefox) perform(source object) error {
	return f.call("input.performActions", object{"context": f.tab, "actions": []object{source}}, nil)
}

func (f *firefox) show(s screen) error {
	const coarse, fineWithHover = 1, 6 // Firefox's bits for what a pointer can do
	pointer := fineWithHover
	if s.touch {
		pointer = coarse
	}
	_, err := f.evalIn(f.window, fmt.Sprintf(`
		Services.prefs.setIntPref("layout.css.prefers-color-scheme.content-override", %d);
		Services.prefs.setIntPref("ui.primaryPointerCapabilities", %d);
		Services.prefs.setIntPref("ui.allPointerCapabilities", %[2]d);`,
		map[string]int{"dark": 0, "light": 1}[s.scheme], pointer))
	if err != nil {
		return err
	}
	viewport := object{"width": s.width, "height": s.height}
	if err := f.call("browsingContext.setViewport", object{"context": f.tab, "viewport": viewport}, nil); err != nil {
		return err
	}
	// The page's process hears of preferences a little later.
	_, err = f.eval(fmt.Sprintf(`new Promise(function look(done) {
		const hasScheme = matchMedia("(prefers-color-scheme: %s)").matches;
		if (hasScheme && matchMedia("(pointer: coarse)").matches === %t) done("");
		else setTimeout(look, 10, done);
	})`, s.scheme, s.touch))
	return err
}

func (f *firefox) screenshot() ([]byte, error) {
	var picture struct {
		Data []byte `json:"data"`
	}
	err := f.call("browsingContext.captureScreenshot", object{"context": f.tab, "origin": "document"}, &picture)
	return picture.Data, err
}
