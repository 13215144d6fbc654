package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits bound the time and memory that any file can cost.
const (
	maxFileSize   = 8 << 20
	maxEntries    = 400_000 // forty for each of maxNodes
	maxDepth      = 32
	maxItems      = maxNodes // in one list or mapping
	maxNameLength = 320      // of a key or a range; the longest label name has 317 bytes
)

// parseYAML returns the top of the file's one document, or nil if the file is
// empty or a problem was reported. The tree is safe to walk through its aliases.
func parseYAML(r *report, content []byte) *yaml.Node {
	if len(content) > maxFileSize {
		r.errorAt(position{}, "the file is larger than the limit of %d MiB; check that it is the right file, and write runs of nodes as ranges", maxFileSize>>20)
		return nil
	}
	text, ok := decodeText(r, content)
	if !ok {
		return nil
	}
	if estimateEntries(text) > maxEntries {
		r.errorAt(position{}, "the file has more than the limit of %d entries; write runs of nodes as ranges", maxEntries)
		return nil
	}
	documents, err := parseDocuments(text)
	switch {
	case err != nil:
		reportSyntax(r, text, err)
	case len(documents) > 1:
		r.errorAt(positionOf(documents[1]), `a second document starts here; remove the "---" above it, or move it to a file of its own`)
	case len(documents) == 1:
		left := allowance{nodes: 2 * maxEntries, bytes: maxFileSize}
		if left.spend(r, documents[0], documents[0], 0) {
			return documents[0]
		}
	}
	return nil
}

// decodeText returns content as UTF-8 with Unix line ends and no byte-order mark.
func decodeText(r *report, content []byte) (text []byte, ok bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		r.errorAt(position{}, "the file's encoding is broken (%v); save it as UTF-8", err)
		return nil, false
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	bad := bytes.IndexFunc(text, func(c rune) bool { return c == 0 || c == utf8.RuneError })
	if bad >= 0 {
		before := text[:bad]
		line := before[bytes.LastIndexByte(before, '\n')+1:]
		r.errorAt(position{bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1}, "this is not UTF-8 text; save the file as UTF-8")
		return nil, false
	}
	if json.Valid(text) {
		// Some JSON writers escape slashes, and the YAML parser lacks that escape.
		text = []byte(strings.NewReplacer(`\\`, `\\`, `\/`, `/`).Replace(string(text)))
	}
	return text, true
}

// estimateEntries counts the marks that can begin an entry. The parser has no
// limit of its own, and would take most of a gigabyte for 8 MiB of "a,a,a".
func estimateEntries(text []byte) (entries int) {
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			continue
		}
		entries++
		for _, mark := range []string{",", "[", "{", "- ", "? "} {
			entries += bytes.Count(line, []byte(mark))
		}
	}
	return entries
}

// parseDocuments returns the documents that are not empty.
func parseDocuments(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if top := document.Content[0]; !isNull(top) {
			documents = append(documents, top)
		}
	}
}

// allowance is what is left of the limits while aliases are being expanded.
type allowance struct{ nodes, bytes int }

// spend walks the tree as the later steps will, and reports the first limit that
// it passes. Inside an alias, the blame falls on the outermost one.
func (a *allowance) spend(r *report, node, blame *yaml.Node, depth int) (ok bool) {
	if blame.Kind != yaml.AliasNode {
		blame = node
	}
	node = unalias(node)
	a.nodes--
	a.bytes -= len(node.Value)
	switch {
	case depth > maxDepth:
		r.errorAt(positionOf(blame), "values are nested more than %d deep; check the brackets, and that no alias refers to itself", maxDepth)
		return false
	case node.Kind == yaml.SequenceNode && len(node.Content) > maxItems, len(node.Content) > 2*maxItems:
		r.errorAt(positionOf(node), "more items start here than the limit of %d; check that the file was generated as intended", maxItems)
		return false
	case a.nodes < 0 || a.bytes < 0:
		r.errorAt(positionOf(blame), "aliases expand the file past its limit of %d entries or %d MiB; use fewer aliases within aliases", maxEntries, maxFileSize>>20)
		return false
	}
	for _, inner := range node.Content {
		if !a.spend(r, inner, blame, depth+1) {
			return false
		}
	}
	return true
}

var syntaxErrorPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

// splitSyntaxError takes apart the parser's error, which is only text.
func splitSyntaxError(err error) (line int, cause string) {
	match := syntaxErrorPattern.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1]) // 0 if it names no line
	return line, match[2]
}

// reportSyntax reports the parser's error at the line that causes it.
//
// The parser names the line where the enclosing block starts, which may be far
// above the fault, or none at all. The faulty line is the first with which the
// same error appears.
func reportSyntax(r *report, text []byte, err error) {
	const maxSearched = 256 << 10 // the search parses the text some ten times over

	line, cause := splitSyntaxError(err)
	var source string
	if len(text) <= maxSearched {
		lines := strings.SplitAfter(strings.TrimSuffix(string(text), "\n"), "\n")
		first := min(max(line, 1), len(lines))
		line = first + sort.Search(len(lines)-first, func(i int) bool {
			_, err := parseDocuments([]byte(strings.Join(lines[:first+i], "")))
			if err == nil {
				return false
			}
			_, found := splitSyntaxError(err)
			return found == cause
		})
		source = lines[line-1]
		if at := slices.IndexFunc(lines[:line], misleadingLinePattern.MatchString); at >= 0 {
			line, source = at+1, lines[at]
		}
	}
	r.errorAt(position{line: line}, "invalid YAML: %s", explainSyntax(cause, source))
}

var (
	// The parser reads these as text, and stumbles only on a later line.
	misleadingLinePattern = regexp.MustCompile(`^\s*(//|[\w -]*:?\x{a0})`)
	tabIndentPattern      = regexp.MustCompile(`^[ -]*\t`)
	unquotedRangePattern  = regexp.MustCompile(`: +[^\s"']*\[\d+:\d+\]`)
)

// explainSyntax adds the likely fix to the parser's cause, given the line's text.
func explainSyntax(cause, source string) string {
	switch {
	case strings.HasPrefix(cause, "unknown anchor"):
		// The name is left out, since it may be a password that starts with a star.
		return "an alias (*name) has no anchor (&name) above it; add the anchor, or quote the value"
	case strings.HasPrefix(cause, "exceeded max depth"):
		return "values are nested too deep; check the brackets"
	case strings.HasPrefix(source, "```"):
		return "this is a Markdown fence; remove it and the one that closes it"
	case strings.HasPrefix(strings.TrimSpace(source), "//"):
		return `a comment starts with "#", not "//"`
	case misleadingLinePattern.MatchString(source):
		return "this line has a no-break space, as text copied from a web page may; use plain spaces"
	case strings.Contains(cause, "unknown escape"):
		return "a backslash between double quotes starts an escape; use single quotes"
	case strings.Contains(cause, "expected ',' or") && unquotedRangePattern.MatchString(source):
		return `a range between { and } needs quotes, as in {name: "cp[1:3]"}`
	case strings.Contains(cause, "expected ',' or"), strings.Contains(cause, "end of stream"), strings.Contains(cause, "node content"):
		return cause + "; look for a missing comma, bracket or quote, and check that the file is whole"
	case tabIndentPattern.MatchString(source), strings.Contains(cause, "tab character"):
		return "a tab is used for indentation; indent with spaces"
	}
	return cause + `; check the indentation and the space after each ":", and quote values that hold punctuation`
}

func positionOf(node *yaml.Node) position { return position{node.Line, node.Column} }

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
