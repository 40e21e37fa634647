package browsertest

import (
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

type object = map[string]any

// A session speaks WebDriver BiDi (https://w3c.github.io/webdriver-bidi/), one command at a time.
type session struct {
	socket  *websocket.Conn
	sent    int
	replies chan message
}

// A message is a command's result or error, or else an event.
type message struct {
	Type    string         `json:"type"`
	Result  jsontext.Value `json:"result"`
	Error   string         `json:"error"`
	Message string         `json:"message"`
	Method  string         `json:"method"`
	Params  struct {
		Level   string `json:"level"`
		Text    string `json:"text"`
		Request struct {
			URL string `json:"url"`
		} `json:"request"`
	} `json:"params"`
}

// listen passes on replies and events until the socket closes.
func (s *session) listen(onEvent func(message)) {
	defer close(s.replies)
	for {
		var m message
		if err := wsjson.Read(context.Background(), s.socket, &m); err != nil {
			return
		}
		if m.Type == "event" {
			onEvent(m)
		} else {
			s.replies <- m
		}
	}
}

// call sends a command, and reads its result into result unless that is nil.
func (s *session) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s.sent++
	if err := wsjson.Write(ctx, s.socket, object{"id": s.sent, "method": method, "params": params}); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case m, open := <-s.replies:
		switch {
		case !open:
			return errors.New("the browser has gone")
		case m.Type == "error":
			return fmt.Errorf("%s: %s: %s", method, m.Error, m.Message)
		case result == nil:
			return nil
		}
		return json.Unmarshal(m.Result, result)
	}
}
