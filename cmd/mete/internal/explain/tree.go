package explain

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// WriteTree says what each limit of a descriptor tree matches and admits.
func WriteTree(w io.Writer, t *tree.Tree) error {
	out := bufio.NewWriter(w)
	for _, leaf := range t.Leaves() {
		fmt.Fprintf(out, "\n%s (%s)\n", leaf.Path, tree.Place(leaf.Source, leaf.Line))
		for _, sentence := range leafSentences(leaf) {
			fmt.Fprintf(out, "  %s\n", sentence)
		}
	}
	for _, path := range t.Exemptions() {
		fmt.Fprintf(out, "\n%s\n  Has no rate_limit, so what it matches is exempt.\n", path)
	}
	return out.Flush()
}

func leafSentences(leaf *tree.Leaf) []string {
	var matches, counted []string
	for _, level := range leaf.Levels {
		matches = append(matches, levelPhrase(level))
		if level.KeyVaries || level.ValueVaries {
			counted = append(counted, strconv.Quote(level.Key))
		}
	}
	list := []string{"Matches " + strings.Join(matches, ", then ") + ".", leafAdmits(leaf.Limit, counted)}
	if leaf.Limit.Name != "" {
		list = append(list, fmt.Sprintf("Is named %q.", leaf.Limit.Name))
	}
	for _, name := range leaf.Limit.Replaces {
		list = append(list, fmt.Sprintf("Replaces %q, if the same request matches that too.", name))
	}
	if leaf.Shadow {
		list = append(list, "Is in shadow mode: it counts, and never refuses.")
	}
	if leaf.Quota {
		list = append(list, "Is a quota: a request is refused only when all its quotas are exceeded.")
	}
	if leaf.StatVaries {
		list = append(list, "Its stats are named by what requests send, so their number can grow.")
	}
	if leaf.Metadata != nil {
		list = append(list, fmt.Sprintf("Has the metadata %q.", slices.Sorted(maps.Keys(leaf.Metadata.GetFields()))))
	}
	return list
}

func levelPhrase(level tree.Level) string {
	key := strconv.Quote(level.Key)
	if level.KeyVaries {
		key = "a key like " + key
	}
	var phrase string
	switch {
	case level.Value == "":
		phrase = key + " with any value"
	case strings.Contains(level.Value, "*"):
		phrase = fmt.Sprintf("%s with a value like %q", key, level.Value)
	default:
		phrase = fmt.Sprintf("%s with the value %q", key, level.Value)
	}
	if level.Shared {
		phrase += " (all share one count)"
	}
	return phrase
}

func leafAdmits(limit tree.Limit, counted []string) string {
	if limit.Unlimited {
		return "Admits everything, and counts nothing."
	}
	if limit.Count == 0 {
		return "Admits nothing: requests_per_unit is 0, or absent."
	}
	whom := "in all"
	if len(counted) > 0 {
		whom = "for each " + english.WordSeries(counted, "and")
	}
	return fmt.Sprintf("Admits %s per %s %s.", words.Amount(int64(limit.Count), false), limit.Unit, whom)
}
