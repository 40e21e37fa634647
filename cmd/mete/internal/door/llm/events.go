package llm

const dataField = "data:"

// events follows server-sent events that come in pieces, and gives their data to a scanner.
type events struct {
	scanner *scanner
	column  int  // how much of the line has come, up to the length of dataField
	notData bool // the line is a comment, or another field
	afterCR bool
	open    bool // a field has begun, and the blank line after it has not come
}

// A step is what a run of bytes was.
type step int

const (
	partOfEvent step = iota
	endOfEvent       // the ending of a blank line
	restOfCRLF
)

// next takes a line's ending or a part of a line from the start of p, and returns its length.
// After endOfEvent the scanner still has that event's facts, until the next begins.
func (e *events) next(p []byte) (int, step) {
	c := p[0]
	afterCR := e.afterCR
	e.afterCR = c == '\r'
	switch {
	case c == '\n' && afterCR:
		return 1, restOfCRLF
	case c == '\n' || c == '\r':
		return 1, e.endLine()
	case e.notData:
		return indexEither(p, '\r', '\n'), partOfEvent
	case e.column < len(dataField):
		e.fieldName(c)
		return 1, partOfEvent
	}
	n := indexEither(p, '\r', '\n')
	e.scanner.scan(p[:n])
	return n, partOfEvent
}

func (e *events) fieldName(c byte) {
	isComment := e.column == 0 && c == ':'
	if !e.open && !isComment {
		e.open = true
		e.scanner.reset()
	}
	e.notData = c != dataField[e.column]
	e.column++
}

func (e *events) endLine() step {
	blank := e.column == 0
	e.column = 0
	e.notData = false
	if !blank || !e.open {
		return partOfEvent
	}
	e.open = false
	return endOfEvent
}
