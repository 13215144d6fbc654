package admit

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// lostEnd reports whether a text is the first part of what it was, also if lines of that part were edited.
func lostEnd(was, is string) bool {
	if strings.HasPrefix(was, is) {
		return was != is
	}
	before, now := linesOf(was), linesOf(is)
	if len(before) == 0 || len(now) == 0 || before[len(before)-1] == now[len(now)-1] {
		return false
	}
	if strings.HasSuffix(was, "\n") && !strings.HasSuffix(is, "\n") && strings.HasPrefix(before[len(before)-1], now[len(now)-1]) {
		return true
	}
	// More lines have gone from its end than have come in their place, and it is not another text altogether.
	gone, come := lastLinesLacking(before, now), lastLinesLacking(now, before)
	return gone > come && come < len(now)
}

func linesOf(text string) (lines []string) {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// lastLinesLacking counts the lines at the end of one text that the other lacks. Equal lines pair up from the top.
func lastLinesLacking(lines, other []string) (count int) {
	spare := map[string]int{}
	for _, line := range other {
		spare[line]++
	}
	for _, line := range lines {
		if count++; spare[line] > 0 {
			spare[line], count = spare[line]-1, 0
		}
	}
	return count
}

// lostEndOfYAML is [lostEnd] where comments, empty lines and the last line break mean nothing.
func lostEndOfYAML(was, is string) bool {
	if was == is {
		return false
	}
	was, is = withoutComments(was), withoutComments(is)
	return strings.TrimSpace(was) != strings.TrimSpace(is) && lostEnd(was, is)
}

func withoutComments(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if bare := strings.TrimSpace(line); bare != "" && bare != "---" && bare[0] != '#' {
			kept.WriteString(strings.ReplaceAll(line, "\r", ""))
		}
	}
	return kept.String()
}

func encode(value any) string {
	encoded, _ := json.Marshal(value) // it is plain data
	return string(encoded)
}

// lostPath returns the path of a key or an item that a value has lost, or of a text in it that has lost its end.
// It returns "" if there is none, and "value" if that is the value itself.
func (e edit) lostPath(was, is any) string {
	decode := func(value any) (tree any) {
		decoder := json.NewDecoder(strings.NewReader(encode(value)))
		decoder.UseNumber()
		_ = decoder.Decode(&tree) // It was encoded just now.
		return tree
	}
	if path, lost := e.lostWithin(decode(was), decode(is)); lost {
		return cmp.Or(strings.Join(path, "."), "value")
	}
	return ""
}

func (e edit) lostWithin(was, is any) (path []string, lost bool) {
	switch was := was.(type) {
	case nil:
		return nil, false
	case map[string]any:
		now, _ := is.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(was)) {
			// A null among a chart's values takes a default away, so its loss counts too.
			_, kept := now[key]
			if path, lost := e.lostWithin(was[key], now[key]); lost || !kept && was[key] == nil {
				return append([]string{key}, path...), true
			}
		}
		return nil, false
	case []any:
		now, _ := is.([]any)
		return nil, len(now) < len(was) || e.lostWithinItem(was, now)
	}
	text, now := scalarText(was), scalarText(is)
	switch {
	case text == "" || text == "0s" || text == now:
		return nil, false
	case strings.Contains(text, "\n"):
		// The lines of a folded text are joined, and it still ends in a line break.
		return nil, lostEnd(text, now) || strings.HasPrefix(text, strings.TrimSuffix(now, "\n")+" ")
	}
	// A value that went on over several lines is cut before a space, and any other only within the last line.
	return nil, now == "" || now == "0s" || strings.HasPrefix(text, now+" ") || e.tail.MidValue && strings.HasPrefix(text, now)
}

// lostWithinItem pairs the items that differ in any order, since some lists are sorted.
func (e edit) lostWithinItem(was, is []any) bool {
	without := func(list, other []any) []any {
		encoded := map[string]bool{}
		for _, item := range other {
			encoded[encode(item)] = true
		}
		return slices.DeleteFunc(slices.Clone(list), func(item any) bool { return encoded[encode(item)] })
	}
	gone, come := without(was, is), without(is, was)
	// Truncation damages only one item.
	if len(gone) == 0 || len(come) == 0 {
		return false
	}
	_, lost := e.lostWithin(gone[len(gone)-1], come[len(come)-1])
	return lost
}

func scalarText(value any) string {
	if text, isText := value.(string); isText || value == nil {
		return text
	}
	return encode(value)
}
