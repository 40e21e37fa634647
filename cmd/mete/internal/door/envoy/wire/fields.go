package wire

// The fields of a RateLimitRequest. A header is laid out as an entry is, and a
// status's limit begins as a descriptor's does.
const (
	RequestDomain     = 1<<3 | nested
	RequestDescriptor = 2<<3 | nested
	RequestHits       = 3<<3 | number

	DescriptorEntry    = 1<<3 | nested
	DescriptorLimit    = 2<<3 | nested
	DescriptorHits     = 3<<3 | nested
	DescriptorNegative = 4<<3 | number

	entryKey   = 1<<3 | nested
	entryValue = 2<<3 | nested
	LimitCount = 1<<3 | number
	LimitUnit  = 2<<3 | number
	HitsValue  = 1<<3 | number
)

// The fields of a RateLimitResponse.
const (
	ResponseCode          = 1<<3 | number
	ResponseStatus        = 2<<3 | nested
	ResponseHeader        = 3<<3 | nested
	ResponseRequestHeader = 4<<3 | nested
	ResponseBody          = 5<<3 | nested
	ResponseMetadata      = 6<<3 | nested

	StatusCode      = 1<<3 | number
	statusLimit     = 2<<3 | nested
	StatusRemaining = 3<<3 | number
	statusReset     = 4<<3 | nested

	limitName       = 3<<3 | nested
	durationSeconds = 1<<3 | number
)

// Entry reads a descriptor's entry.
func (r *Reader) Entry(m Message) (key, value string) {
	for tag, f := range r.Fields(m) {
		switch tag {
		case entryKey:
			key = f.Message.Text()
		case entryValue:
			value = f.Message.Text()
		}
	}
	return key, value
}

// Find returns a number field, or n if it is absent: a message that is repeated
// adds to the earlier one.
func (r *Reader) Find(m Message, wanted Tag, n uint64) uint64 {
	for tag, f := range r.Fields(m) {
		if tag == wanted {
			n = f.Number
		}
	}
	return n
}

// Header appends a header to a response.
func (m Message) Header(t Tag, name, value string) Message {
	return m.Nest(t, func(m Message) Message { return m.String(entryKey, name).String(entryValue, value) })
}

// Limit appends a status's limit.
func (m Message) Limit(count, unit int64, name string) Message {
	return m.Nest(statusLimit, func(m Message) Message {
		return m.Number(LimitCount, count).Number(LimitUnit, unit).String(limitName, name)
	})
}

// Reset appends a status's time until its limit is reset.
func (m Message) Reset(seconds int64) Message {
	return m.Nest(statusReset, func(m Message) Message { return m.Number(durationSeconds, seconds) })
}
