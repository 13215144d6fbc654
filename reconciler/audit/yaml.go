package audit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

func toYAML(top object) []byte {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_, _ = encoder.Encode(nodeOf(top)), encoder.Close() // the tree is well formed, and a Buffer never fails
	return text.Bytes()
}

// leadingKeys come first, in this order. Others follow by name.
var leadingKeys = []string{"apiVersion", "name", "version", "address", "internalAddress", "roles", "ssh", "nodes", "etcd", "kubernetes", "containerd", "at", "hosts", "when"}

func rank(key string) uint { return uint(slices.Index(leadingKeys, key)) }

var (
	// plainPattern is what needs no quotes, unless it is a keyword. The encoder quotes those.
	plainPattern = regexp.MustCompile(`^([A-Za-z/][\w./@ -]*\w|[A-Za-z]|\d+(\.\d+){2,3}|(\d+[hms])+)$`)
	// blockPattern is text that a block holds byte for byte.
	blockPattern = regexp.MustCompile(`^[!-~][\t -~]*\n([\t\n -~]*[!-~]\n?)?$`)
)

func nodeOf(v value) *yaml.Node {
	switch v := v.(type) {
	case object:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.SortedFunc(maps.Keys(v), func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a, b)) }) {
			node.Content = append(node.Content, nodeOf(key), nodeOf(v[key]))
		}
		return node
	case []value:
		node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, item := range v {
			inner := nodeOf(item)
			if node.Content = append(node.Content, inner); inner.Kind != yaml.ScalarNode || len(inner.Value) > 20 {
				node.Style = 0
			}
		}
		return node
	case string:
		node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: v, Style: yaml.DoubleQuotedStyle}
		if plainPattern.MatchString(v) {
			node.Style = 0
		} else if blockPattern.MatchString(v) {
			node.Style = yaml.LiteralStyle
		}
		return node
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(v)}
}
