package audit

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// storyWithSecrets has specs in which a setting, a flag and a variable differ.
type storyWithSecrets struct{ story }

func (storyWithSecrets) Spec(_ context.Context, digest string) ([]byte, error) {
	return fmt.Appendf(nil, `{"etcd": {"dataDir": "/%s", "args": {"flag": "private-%[1]s"}}, "vars": {"licence": "private-%[1]s"}}`, digest), nil
}

func TestSettingsDiffHasNoOtherValue(t *testing.T) {
	history, err := Read(t.Context(), storyWithSecrets{story{
		`0 revision.accepted prod {"revision": 1, "digest": "old"}`, `1 revision.held prod {"revision": 2, "digest": "new"}`,
	}})
	if err != nil {
		t.Fatal(err)
	}
	changes, err := history.SettingsDiff(t.Context(), 2)
	var text strings.Builder
	for _, change := range changes {
		fmt.Fprintf(&text, "%s %s %s\n", change.Path, change.From, change.To)
	}
	if got := text.String(); err != nil || !strings.Contains(got, `etcd.dataDir "/old" "/new"`) || !strings.Contains(got, "etcd.args") || strings.Contains(got, "private") {
		t.Errorf("got %v and:\n%s", err, got)
	}
}
