package addon

import (
	"fmt"
	"testing"
)

func TestStatefulSetKeepsReplicasWhoseClaimsWouldGo(t *testing.T) {
	const (
		set     = "apiVersion: apps/v1\nkind: StatefulSet\nmetadata: {name: db, managedFields: [{manager: %s, fieldsV1: {'f:spec': {'f:replicas': {}}}}]}\nspec: {%s}"
		deletes = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"
	)
	f := newFakeAPI(t, "", oneDeployment)
	f.answers.Store("GET /apis/autoscaling/v1/namespaces/ns/horizontalpodautoscalers", "{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscalerList}")
	for name, c := range map[string]struct {
		file, live, scaledBy string
		want                 int64
	}{
		"claims are retained":          {"replicas: 2", "", fieldManager, 2},
		"the file deletes them":        {"replicas: 2, " + deletes, "", fieldManager, 3},
		"the live object deletes them": {"replicas: 2", deletes, fieldManager, 3},
		"the file drops its replicas":  {deletes, deletes, helmManager, 3},
		"the replicas are another's":   {deletes, deletes, "kubectl", 0},
	} {
		f.answers.Store("GET /apis/apps/v1/namespaces/ns/statefulsets/db", fmt.Sprintf(set, c.scaledBy, "replicas: 3, "+c.live))
		objects, err := parseObjects(fmt.Appendf(nil, set, fieldManager, c.file))
		must(t, err)
		must(t, f.client.keepScale(t.Context(), objects[0], reference{"apps", "v1", "statefulsets", "ns", "db"}))
		if got, _ := replicasOf(objects[0]); got != c.want {
			t.Errorf("%s: %d replicas are applied, want %d", name, got, c.want)
		}
	}
}
