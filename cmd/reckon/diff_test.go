package main

import (
	"fmt"
	"testing"

	"github.com/reckon/reckon/reconciler/audit"
)

func TestSameChangeInManyNodesIsOneLine(t *testing.T) {
	entry := audit.Entry{Revision: 7}
	for i, port := range []string{"1", "1", "2", "1", "3", "4", "5"} {
		node := fmt.Sprint("w", i)
		entry.Changes = append(entry.Changes, audit.Change{Path: "nodes[" + node + "].ssh.port", Kind: audit.Added, Node: node, To: []byte(port)})
	}
	const want = `+ nodes[w0, w1, w3].ssh.port: 1
+ nodes[w2].ssh.port: 2
+ nodes[w4].ssh.port: 3
and 2 more: reckon diff 7`
	if got := viewFirstChanges(entry); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
