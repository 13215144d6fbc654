package yamldoc

import (
	"bytes"

	"go.yaml.in/yaml/v3"
)

// The limits bound the time and memory that any file can cost.
const (
	MaxSize    = 8 << 20
	MaxItems   = 10_000 // in one list or mapping
	maxEntries = 40 * MaxItems
	maxDepth   = 32
)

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

// CheckExpansion returns nil if the documents together are safe to walk through their aliases.
func CheckExpansion(documents []*yaml.Node) *Problem {
	left := budget{nodes: 2 * maxEntries, bytes: MaxSize}
	for _, top := range documents {
		if problem := left.spend(top, top, 0); problem != nil {
			return problem
		}
	}
	return nil
}

// budget is what is left of the limits while aliases are being expanded.
type budget struct{ nodes, bytes int }

// spend returns the first limit that the tree passes. Inside an alias, the blame falls on the outermost one.
func (b *budget) spend(node, blame *yaml.Node, depth int) *Problem {
	if blame.Kind != yaml.AliasNode {
		blame = node
	}
	node = Unalias(node)
	b.nodes--
	b.bytes -= len(node.Value)
	switch {
	case depth > maxDepth:
		return problemf(blame.Line, blame.Column, "values are nested more than %d deep; check the brackets, and that no alias refers to itself", maxDepth)
	case node.Kind == yaml.SequenceNode && len(node.Content) > MaxItems, len(node.Content) > 2*MaxItems:
		return problemf(node.Line, node.Column, "more items start here than the limit of %d; check that the file was generated as intended", MaxItems)
	case b.nodes < 0 || b.bytes < 0:
		return problemf(blame.Line, blame.Column, "aliases expand the file past its limit of %d entries or %d MiB; use fewer aliases within aliases", maxEntries, MaxSize>>20)
	}
	for _, inner := range node.Content {
		if problem := b.spend(inner, blame, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}
