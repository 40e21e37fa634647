package table

// Search implements [identity.Searcher]. It reads every row.
func (s *source) Search(fits func(row []string) bool) (first []string, found bool) {
	x := s.index.Load()
	var row []string
	var firstLine int
	for _, slot := range x.slots {
		if slot.tag == 0 {
			continue
		}
		_, rest := x.recordAt(slot.place).text()
		line, _ := rest.number()
		if found && line > firstLine {
			continue
		}
		row = rest.appendCells(row[:0], len(s.config.Fields))
		if fits(row) {
			first = append(first[:0], row...)
			firstLine = line
			found = true
		}
	}
	return first, found
}
