// Package wire reads the body of a take and writes its answer, for both the
// service and replay.
package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// MaxBody is the size of the largest take, in bytes.
const MaxBody = 256 << 10

// Take asks for one decision.
type Take struct {
	Attributes []Attribute
	Cost       int64
	Peek       bool
	Hold       time.Duration
}

// Attribute is a fact about a request. A number's value is its decimal text.
type Attribute struct {
	Name, Value string
}

// A Parser reads takes, reusing its memory: the Attributes slice of one take
// is overwritten by the next. The zero Parser is ready to use.
type Parser struct {
	decoder jsontext.Decoder
	input   bytes.Buffer
	text    string // a copy of the input, of which names and values are slices
	take    Take
	time    time.Time
}

// Parse reads the body of a take.
func (p *Parser) Parse(body []byte) (Take, error) {
	err := p.parse(body, false)
	return p.take, err
}

// ParseTimed reads the body of a take that also has a "time".
func (p *Parser) ParseTimed(line []byte) (Take, time.Time, error) {
	err := p.parse(line, true)
	return p.take, p.time, err
}

// document reads a body that is one object, as object does.
func (p *Parser) document(body []byte, member func(name string) error) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	p.input = *bytes.NewBuffer(body)
	p.text = string(body)
	p.decoder.Reset(&p.input)
	p.take = Take{Attributes: p.take.Attributes[:0], Cost: 1}
	p.time = time.Time{}
	if err := p.object("the body", member); err != nil {
		return err
	}
	if len(bytes.Trim(body[p.decoder.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("text follows the JSON object")
	}
	return nil
}

func (p *Parser) parse(body []byte, timed bool) error {
	hasAttributes := false
	err := p.document(body, func(name string) error {
		switch {
		case name == "attributes":
			hasAttributes = true
			return p.object(`"attributes"`, p.attribute)
		case name == "cost":
			return p.cost()
		case name == "peek":
			return p.peek()
		case name == "hold_ms":
			return p.hold()
		case name == "time" && timed:
			return p.timestamp()
		case timed:
			return unknownField(name, `"time", "attributes", "cost", "peek" and "hold_ms"`)
		}
		return unknownField(name, `"attributes", "cost", "peek" and "hold_ms"`)
	})
	switch {
	case err != nil:
		return err
	case !hasAttributes:
		return errNoAttributes
	case timed && p.time.IsZero():
		return errors.New(`"time" is missing`)
	}
	return nil
}

// object calls member with each name, for it to read the value. The decoder
// refuses repeated names and invalid UTF-8.
func (p *Parser) object(what string, member func(name string) error) error {
	if p.decoder.PeekKind() != jsontext.KindBeginObject {
		return fmt.Errorf("%s must be a JSON object", what)
	}
	if _, err := p.decoder.ReadToken(); err != nil {
		return syntaxError(err)
	}
	for p.decoder.PeekKind() != jsontext.KindEndObject {
		name, err := p.value()
		if err != nil {
			return err
		}
		if err := member(p.unquote(name)); err != nil {
			return err
		}
	}
	_, err := p.decoder.ReadToken()
	return syntaxError(err)
}

func (p *Parser) value() (jsontext.Value, error) {
	v, err := p.decoder.ReadValue()
	return v, syntaxError(err)
}

// source returns the text of v, the value that was read last.
func (p *Parser) source(v jsontext.Value) string {
	end := int(p.decoder.InputOffset())
	return p.text[end-len(v) : end]
}

// unquote returns the meaning of v, the string that was read last.
func (p *Parser) unquote(v jsontext.Value) string {
	if bytes.IndexByte(v, '\\') < 0 {
		return p.source(v)[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // the decoder has validated it
	return string(text)
}

func (p *Parser) attribute(name string) error {
	v, err := p.value()
	if err != nil {
		return err
	}
	text, ok := p.attributeText(v)
	if !ok {
		return fmt.Errorf("attribute %.40q must be a string or a whole number", name)
	}
	p.take.Attributes = append(p.take.Attributes, Attribute{name, text})
	return nil
}

// attributeText returns the text of v, the value that was read last, if it is a
// string or a whole number.
func (p *Parser) attributeText(v jsontext.Value) (text string, ok bool) {
	if v.Kind() == jsontext.KindString {
		return p.unquote(v), true
	}
	if v.Kind() != jsontext.KindNumber {
		return "", false
	}
	text = p.source(v)
	plainDigits := text != "-0" && !strings.ContainsAny(text, ".eE")
	if plainDigits { // they may be an identifier of any length
		return text, true
	}
	n, exact, fits := scale(v, 0)
	return strconv.FormatInt(n, 10), exact && fits
}

// string reads the value of a field that must be a string.
func (p *Parser) string(name string) (string, error) {
	v, err := p.value()
	if err != nil {
		return "", err
	}
	if v.Kind() != jsontext.KindString {
		return "", fmt.Errorf("%q must be a string", name)
	}
	return p.unquote(v), nil
}

func (p *Parser) cost() (err error) {
	p.take.Cost, err = p.whole("cost", 0, mete.MaxUnits)
	return err
}

func (p *Parser) hold() error {
	millis, err := p.whole("hold_ms", 1, rules.MaxHold.Milliseconds())
	p.take.Hold = time.Duration(millis) * time.Millisecond
	return err
}

func (p *Parser) whole(name string, least, most int64) (int64, error) {
	v, err := p.value()
	if err != nil {
		return 0, err
	}
	if v.Kind() == jsontext.KindNumber {
		n, exact, fits := scale(v, 0)
		if fits && exact && least <= n && n <= most {
			return n, nil
		}
	}
	return 0, fmt.Errorf("%q must be a whole number from %d to %d", name, least, most)
}

func (p *Parser) peek() (err error) {
	p.take.Peek, err = p.bool("peek")
	return err
}

func (p *Parser) bool(name string) (bool, error) {
	v, err := p.value()
	if err != nil {
		return false, err
	}
	if kind := v.Kind(); kind != jsontext.KindTrue && kind != jsontext.KindFalse {
		return false, fmt.Errorf("%q must be true or false", name)
	}
	return v.Kind() == jsontext.KindTrue, nil
}

func (p *Parser) timestamp() error {
	v, err := p.value()
	if err != nil {
		return err
	}
	switch v.Kind() {
	case jsontext.KindString:
		// RFC 3339 also allows a lower-case t and z, and a space for the T.
		text := strings.Replace(strings.ToUpper(p.unquote(v)), " ", "T", 1)
		p.time, _ = time.Parse(time.RFC3339, text)
	case jsontext.KindNumber:
		if micros, _, ok := scale(v, 6); ok {
			p.time = time.UnixMicro(micros)
		}
	}
	if p.time.IsZero() {
		return errors.New(`"time" must be a number of Unix seconds, or RFC 3339 text such as "2027-01-02T15:04:05Z"`)
	}
	return nil
}

func unknownField(name, fields string) error {
	return fmt.Errorf("unknown field %.40q; the fields are %s", name, fields)
}

func syntaxError(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("invalid JSON: it ends too soon")
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset+1, syntax.Err)
	}
	return err
}
