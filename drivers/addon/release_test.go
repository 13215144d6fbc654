package addon

import (
	"testing"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestReleaseStaysTheAddonsAfterARollbackToAnUnmarkedRevision(t *testing.T) {
	unmarked, marked := new(meta.PartialObjectMetadata), &meta.PartialObjectMetadata{ObjectMeta: meta.ObjectMeta{Labels: map[string]string{label: "app"}}}
	r := &record{Release: "app", Revision: 2}
	for want, history := range map[bool]map[string]*meta.PartialObjectMetadata{
		true:  {"v1": unmarked, "v2": marked, "v3": unmarked},
		false: {"v1": unmarked, "v2": unmarked, "v3": unmarked},
	} {
		if got := r.made(&releasev1.Release{Namespace: "app", Labels: marksOf(history)}); got != want {
			t.Errorf("the release is the addon's: got %t, want %t", got, want)
		}
	}
}
