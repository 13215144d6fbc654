package admit_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestCutThatCostsAReceiverIsHeld(t *testing.T) {
	const receivers = `notifications:
  - name: chat
    url: {env: CHAT}
    format: slack
  - name: audit
    url: {env: AUDIT}
    types:
      - member
      - backup
    headers:
      Authorization: {env: TOKEN}
      X-Team: platform
`
	s := newSite(t, "policy")
	rest := s.texts[clusterFile]
	s.write(clusterFile, rest+receivers)
	s.Record(&fsm.RevisionAccepted{RevisionRecord: s.submission(s.read()).RevisionRecord})
	for _, size := range append(cuts(receivers, 1, len(receivers)-1), 0) {
		s.write(clusterFile, rest+receivers[:size])
		if file := s.read(); file == nil || reflect.DeepEqual(file.Cluster, s.Spec()) {
			continue
		}
		if held, ok := s.admit().(*fsm.RevisionHeld); !ok || !strings.Contains(held.Reason, "the receiver") {
			t.Errorf("a file that ends in %q is not held for its receiver: %+v", receivers[:size], held)
		}
	}

	s.write(clusterFile, "notifications: []\n"+rest)
	if held, ok := s.admit().(*fsm.RevisionHeld); ok && strings.Contains(held.Reason, "the receiver") {
		t.Errorf("an edit that no cut can make is held: %s", held.Reason)
	}
}
