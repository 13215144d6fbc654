package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const statefulSetKind = "StatefulSet"

var replicasField = fieldpath.MakePathOrDie("spec", "replicas")

func replicasOf(o object) (replicas int64, set bool) {
	replicas, set, _ = unstructured.NestedInt64(o.Object, "spec", "replicas")
	return replicas, set
}

// replicasDue returns those that applying an object would give it. A StatefulSet whose addon has ceased to set them falls to one.
func replicasDue(o, live object) (replicas int64, set bool) {
	own := func(entry meta.ManagedFieldsEntry) bool {
		return entry.Manager == fieldManager || entry.Manager == helmManager
	}
	if replicas, set = replicasOf(o); !set && o.GetKind() == statefulSetKind && fieldsOf(live, own).Has(replicasField) {
		return 1, true
	}
	return replicas, set
}

func deletesClaimsWhenScaled(o object) bool {
	policy, _, _ := unstructured.NestedString(o.Object, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled")
	return policy == "Delete"
}

// scaleHold is why an object keeps other replicas than its addon gives it.
type scaleHold int

const (
	notHeld scaleHold = iota
	autoscaled
	// losesVolumes is for a StatefulSet with whenScaled: Delete, which is scaled down only with approval.
	losesVolumes
)

func (c *Client) holdOnScale(ctx context.Context, o, live object, r reference) (scaleHold, error) {
	has, _ := replicasOf(live)
	wanted, set := replicasDue(o, live)
	if !set || has == wanted || has == 0 || r.Namespace == "" {
		return notHeld, nil
	}
	// An autoscaler leaves alone what has no replicas.
	if scaled, err := c.api.Autoscaled(ctx, o.GetKind(), r.Namespace, r.Name); err != nil || scaled && wanted > 0 {
		return autoscaled, err
	}
	if has > wanted && (deletesClaimsWhenScaled(o) || deletesClaimsWhenScaled(live)) {
		return losesVolumes, nil
	}
	return notHeld, nil
}

// keepScale gives an object that is about to be applied the replicas that it has now, if there is a hold on those.
func (c *Client) keepScale(ctx context.Context, o object, r reference) error {
	if _, set := replicasOf(o); !set && o.GetKind() != statefulSetKind {
		return nil
	}
	live, err := c.at(r).Get(ctx, r.Name, meta.GetOptions{})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	if hold, err := c.holdOnScale(ctx, o, live, r); err != nil || hold == notHeld {
		return err
	}
	has, _ := replicasOf(live)
	return unstructured.SetNestedField(o.Object, has, "spec", "replicas")
}

const autoscaler = "its autoscaler"

// judgeScale says of a change to an object's replicas what the field's manager does not.
func (c *Client) judgeScale(ctx context.Context, o, live, reapplied object, r reference, found []change) ([]change, error) {
	hold, err := c.holdOnScale(ctx, o, live, r)
	i := slices.IndexFunc(found, func(c change) bool { return c.path.Equals(replicasField) })
	has, _ := replicasOf(live)
	switch due, _ := replicasOf(reapplied); {
	case err == nil && hold == notHeld && i < 0 && has != due:
		// Nobody has taken the field: keepScale has set it, for a hold that has ended since.
		return append(found, change{path: replicasField}), nil
	case err != nil, hold == notHeld, hold == losesVolumes && i >= 0 && found[i].controller != "":
		return found, err
	}
	held := change{path: replicasField, controller: autoscaler}
	if wanted, _ := replicasDue(o, live); hold == losesVolumes {
		held = change{path: replicasField, protected: fmt.Sprint(surplusOf(r), wanted)}
	}
	return append(slices.DeleteFunc(found, func(c change) bool { return c.path.Equals(replicasField) }), held), nil
}

// surplusOf begins the name of the replicas that a StatefulSet has too many. It ends with the number that are to stay.
func surplusOf(r reference) string { return "replicas of " + r.String() + " beyond " }

// scaleDown removes the replicas that are approved.
func (c *Client) scaleDown(ctx context.Context, r *record, approved []string) error {
	for _, name := range approved {
		for _, object := range r.Objects {
			if replicas, ok := strings.CutPrefix(name, surplusOf(object)); ok {
				patch := []byte(`{"spec": {"replicas": ` + replicas + `}}`)
				if _, err := c.at(object).Patch(ctx, object.Name, types.MergePatchType, patch, meta.PatchOptions{FieldManager: r.manager()}); err != nil {
					return fmt.Errorf("scale %s down: %w", object, err)
				}
			}
		}
	}
	return nil
}
