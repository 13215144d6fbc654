package addon

import (
	"context"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

var (
	claims  = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}
	volumes = schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumes"}

	// dataInNamespaces and dataOutside are the types whose objects hold data, or take other objects with them.
	dataInNamespaces = []schema.GroupVersionResource{claims, {Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshots"}}
	dataOutside      = []schema.GroupVersionResource{
		volumes,
		{Version: "v1", Resource: "namespaces"},
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "snapshot.storage.k8s.io", Version: "v1", Resource: "volumesnapshotcontents"},
	}
)

func (r reference) holdsData() bool {
	return slices.ContainsFunc(slices.Concat(dataInNamespaces, dataOutside), func(kind schema.GroupVersionResource) bool {
		return kind.GroupResource() == r.resource().GroupResource()
	})
}

// protected reports whether deleting the object may delete data, or its chart says to keep it.
func (c lister) protected(ctx context.Context, r reference, found *meta.PartialObjectMetadata) bool {
	return r.holdsData() || strings.EqualFold(strings.TrimSpace(found.Annotations[kube.ResourcePolicyAnno]), kube.KeepPolicy) || c.takesData(ctx, r, found)
}

// takesData reports whether what holds data would be deleted after the object. So it does if the API does not tell.
//
// The garbage collector follows owner references. They lead from a claim to a StatefulSet with whenDeleted: Delete, to a pod
// with an ephemeral volume, or to a custom resource. An operator may also delete volumes itself, in any namespace, for which it needs a finalizer.
func (c lister) takesData(ctx context.Context, r reference, found *meta.PartialObjectMetadata) bool {
	custom := strings.Contains(r.Group, ".") && !strings.HasSuffix(r.Group, ".k8s.io")
	if custom && len(found.Finalizers) > 0 && c.mayHaveVolumes(ctx) {
		return true
	}
	kinds := dataInNamespaces
	if r.Namespace == "" {
		// Only such an object can own what is outside its namespace.
		kinds = slices.Concat(kinds, dataOutside)
	}
	visited := map[types.UID]bool{}
	for _, kind := range kinds {
		data, err := c.list(ctx, question{resource: kind, namespace: r.Namespace})
		if err != nil {
			return true
		}
		for _, dependent := range data {
			if c.descends(ctx, dependent, found.UID, visited) {
				return true
			}
		}
	}
	return false
}

// descends reports whether a chain of owners leads from an object to the ancestor, or cannot be followed.
func (c lister) descends(ctx context.Context, o *meta.PartialObjectMetadata, ancestor types.UID, visited map[types.UID]bool) bool {
	return slices.ContainsFunc(o.OwnerReferences, func(owner meta.OwnerReference) bool {
		if owner.UID == ancestor || visited[owner.UID] {
			return owner.UID == ancestor
		}
		visited[owner.UID] = true
		mapping, err := c.mapper.RESTMapping(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
		if err != nil {
			return !apimeta.IsNoMatchError(err)
		}
		q := question{resource: mapping.Resource}
		if mapping.Scope.Name() == apimeta.RESTScopeNameNamespace {
			q.namespace = o.Namespace
		}
		owners, err := c.list(ctx, q)
		next := owners[q.namespace+"/"+owner.Name]
		return err != nil || next != nil && c.descends(ctx, next, ancestor, visited)
	})
}

func (c lister) mayHaveVolumes(ctx context.Context) bool {
	return slices.ContainsFunc([]schema.GroupVersionResource{claims, volumes}, func(kind schema.GroupVersionResource) bool {
		objects, err := c.list(ctx, question{resource: kind})
		return err != nil || len(objects) > 0
	})
}

// deleteHooks says whether uninstalling an addon's release runs hooks, and names them if that takes approval.
// Nobody can tell what a hook deletes, so it does wherever there is a volume. No hook runs if another addon has taken over a part of the release.
func (c lister) deleteHooks(ctx context.Context, name string, records map[string]*record) (run bool, held string, _ error) {
	r, others := records[name], heldByOthers(records, name)
	if r.Release == "" || slices.ContainsFunc(r.Objects, func(object reference) bool { return !object.holdsData() && object.in(others) }) {
		return false, "", nil
	}
	last, err := c.lastRelease(ctx, r.Release, name)
	if last == nil || !r.made(last) || !slices.ContainsFunc(last.Hooks, func(hook *releasev1.Hook) bool {
		return slices.Contains(hook.Events, releasev1.HookPreDelete) || slices.Contains(hook.Events, releasev1.HookPostDelete)
	}) {
		return false, "", err
	}
	if c.mayHaveVolumes(ctx) {
		held = "delete hooks of " + nameOf(last)
	}
	return true, held, nil
}
