package llm

const (
	maxFrames     = 16       // deeper than any shape
	maxNameBytes  = 32       // longer than any name in a shape
	maxUsageBytes = 10 << 10 // of one usage object, without its white space
)

// A scanner follows JSON that comes in pieces, and tells a tally what its shape points to.
// A jsontext.Decoder would hold each string whole, and one may be an image of many megabytes.
// The scanner keeps only a usage object, and checks no syntax: the client will.
type scanner struct {
	tally
	root     *shape
	streamed bool // the documents come in events

	frames   []frame // the open containers that the shape describes
	deeper   int     // how many more are open, inside the value that next describes
	next     *shape  // of the value that is being read, or comes next
	wantName bool

	inString bool
	escape   []byte // the part of an escape that has come
	name     []byte

	inUsage  bool
	rawUsage []byte
}

type frame struct {
	shape    *shape
	isObject bool
}

// reset readies the scanner for a new document, whatever became of the last.
func (s *scanner) reset() {
	s.current = document{}
	s.frames = s.frames[:0]
	s.deeper = 0
	s.next = s.root
	s.wantName = false
	s.inString = false
	s.escape = s.escape[:0]
	s.inUsage = false
}

func (s *scanner) scan(p []byte) {
	for len(p) > 0 {
		n := 1
		switch {
		case !s.inString:
			s.structure(p[0])
		case len(s.escape) > 0 || p[0] == '\\':
			s.escaped(p[0])
		case p[0] == '"':
			s.endString()
		default:
			n = indexEither(p, '"', '\\')
			s.characters(p[:n])
		}
		p = p[n:]
	}
}

// indexEither returns the index of the first a or b, or else the length of p.
func indexEither(p []byte, a, b byte) int {
	for i, c := range p {
		if c == a || c == b {
			return i
		}
	}
	return len(p)
}

// structure takes a byte that is outside any string.
func (s *scanner) structure(c byte) {
	if isSpace(c) {
		return
	}
	s.keep(c)
	switch c {
	case '"':
		s.inString = true
		s.name = s.name[:0]
	case '{', '[':
		s.open(c == '{')
	case '}', ']':
		s.close()
	case ',':
		s.nextElement()
	}
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func (s *scanner) open(isObject bool) {
	if s.deeper > 0 {
		s.deeper++
		return
	}
	if isObject {
		s.beginObject()
	}
	if len(s.next.members) == 0 || len(s.frames) == maxFrames {
		s.deeper = 1
		s.wantName = false
		return
	}
	s.frames = append(s.frames, frame{s.next, isObject})
	s.wantName = isObject
}

func (s *scanner) beginObject() {
	if s.next == s.root && !s.streamed { // an event is reset as a whole
		s.current = document{}
	}
	switch s.next.role {
	case payload:
		s.current.hasPayload = true
	case runningUsage, finalUsage:
		s.inUsage = true
		s.rawUsage = append(s.rawUsage[:0], '{')
	}
}

func (s *scanner) close() {
	if s.deeper > 0 {
		s.deeper--
		if s.deeper == 0 && s.inUsage {
			s.inUsage = false
			s.addUsage(s.rawUsage, s.next.role)
		}
		return
	}
	if len(s.frames) == 0 {
		return
	}
	closed := s.frames[len(s.frames)-1]
	s.frames = s.frames[:len(s.frames)-1]
	s.next = closed.shape
	s.wantName = false
	if closed.isObject && closed.shape == s.root {
		s.endDocument(!s.streamed && len(s.frames) == 0)
	}
}

func (s *scanner) nextElement() {
	if s.deeper == 0 && len(s.frames) > 0 {
		top := s.frames[len(s.frames)-1]
		s.next = top.shape
		s.wantName = top.isObject
	}
}

// characters takes a part of a string that has no escape.
func (s *scanner) characters(p []byte) {
	s.keep(p...)
	switch {
	case s.wantName:
		s.name = appendUpTo(s.name, p, maxNameBytes)
	case s.next.role == text:
		s.textBytes += int64(len(p))
	case s.next.role == finishReason:
		s.current.finishes = true
	}
}

func (s *scanner) escaped(c byte) {
	s.keep(c)
	s.escape = append(s.escape, c)
	if len(s.escape) < 2 || len(s.escape) < escapeSize(s.escape[1]) {
		return
	}
	switch {
	case s.wantName: // no server escapes the names that matter
		s.name = appendUpTo(s.name, s.escape, maxNameBytes)
	case s.next.role == text:
		s.textBytes += unescapedLen(s.escape)
	}
	s.escape = s.escape[:0]
}

func (s *scanner) endString() {
	s.keep('"')
	s.inString = false
	if s.wantName {
		s.next = s.next.member(s.name)
		s.wantName = false
	}
}

// keep adds to the usage object, if one is open. One that is cut short will not decode.
func (s *scanner) keep(p ...byte) {
	if s.inUsage {
		s.rawUsage = appendUpTo(s.rawUsage, p, maxUsageBytes)
	}
}

func appendUpTo(to, p []byte, limit int) []byte {
	return append(to, p[:min(len(p), limit-len(to))]...)
}
