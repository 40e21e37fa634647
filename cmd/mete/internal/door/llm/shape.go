package llm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A role is what a value means to the meter.
type role uint8

const (
	ignored role = iota
	text         // its strings, at any depth, are prompt or output

	// In requests.
	prompts       // text, or a list of texts that are each answered
	schema        // JSON that the model reads whole, names and all
	attachment    // an image, a sound or a file
	settings      // an object that holds some of the roles below
	model         // the model's name
	maxOutput     // the most tokens in each choice
	choices       // how many answers each prompt gets
	stream        // whether the response is a stream
	streamOptions // the object in which a stream's usage must be asked for
	includeUsage  // the flag that asks for it
	background    // whether the call outlives its response

	// In responses.
	runningUsage // the usage so far
	finalUsage   // the usage of the whole call
	finishReason // a string here says that the model has finished
	payload      // an object here makes a chunk more than a report of usage
)

// fields gives the roles of values by their paths, such as "messages.content".
// A path passes through arrays as if each element stood in the array's place.
type fields map[string]role

// A shape is the tree of some fields.
type shape struct {
	name    string
	alias   string // another spelling of the name, if there is one
	role    role
	members []*shape
}

var (
	anyText  = &shape{role: text}
	anyOther = &shape{role: ignored}
)

func newShape(all ...fields) *shape {
	root := &shape{}
	for _, some := range all {
		// In order, so that a value has its role before its members inherit it.
		for _, path := range slices.Sorted(maps.Keys(some)) {
			root.add(path).role = some[path]
		}
	}
	return root
}

func (s *shape) add(path string) *shape {
	for name := range strings.SplitSeq(path, ".") {
		member := s.member([]byte(name))
		if member.name == "" {
			member = &shape{name: name, role: member.role}
			s.members = append(s.members, member)
		}
		s = member
	}
	return s
}

// member returns the shape of a member. One that is not listed has no name, and is text if s is.
func (s *shape) member(name []byte) *shape {
	for _, member := range s.members {
		isAlias := member.alias != "" && member.alias == string(name)
		if isAlias || member.name == string(name) {
			return member
		}
	}
	if s.role == text || s.role == prompts {
		return anyText
	}
	return anyOther
}

var capital = regexp.MustCompile(`[A-Z]`)

// withSnakeCase lets every name be spelled in snake case too, as the JSON of protocol buffers does.
func (s *shape) withSnakeCase() *shape {
	for _, member := range s.members {
		member.alias = strings.ToLower(capital.ReplaceAllString(member.name, "_$0"))
		member.withSnakeCase()
	}
	return s
}
