package etcd

import (
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

func TestOnlyTheLastRevisionOfAFragmentIsHeldBack(t *testing.T) {
	for _, test := range []struct {
		revisions []int64
		more      bool
		whole     int
	}{{[]int64{1, 2, 3, 3}, true, 2}, {[]int64{1, 2, 3, 3}, false, 4}, {[]int64{3, 3}, true, 0}, {nil, true, 0}} {
		var events []*mvccpb.Event
		for _, revision := range test.revisions {
			events = append(events, &mvccpb.Event{Kv: &mvccpb.KeyValue{ModRevision: revision}})
		}
		if whole, rest := wholeRevisions(events, test.more); len(whole) != test.whole || len(rest) != len(events)-test.whole {
			t.Errorf("%+v gives %d, and holds back %d", test, len(whole), len(rest))
		}
	}
}
