package recovery

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/reckon/reckon/drivers/kubernetes"
)

// Namespace is a namespace's objects as they were.
type Namespace struct {
	name string
	// objects are in the order in which they are to be created.
	objects []*object
	byUID   map[types.UID]*object
	// unreadable are those that could not be decoded.
	unreadable []Step
}

// object is one as it was, and what has become of it.
type object struct {
	*unstructured.Unstructured
	Step
	// kind is KIND or, outside the core group, KIND.GROUP.
	kind string
}

// ReadNamespace takes keys that the namespace's [Selector] has passed.
func ReadNamespace(name string, source Source, keys []kubernetes.EncryptionKey) (*Namespace, error) {
	n := &Namespace{name: name, byUID: map[types.UID]*object{}}
	err := source(func(kv *mvccpb.KeyValue) error {
		was, err := decode(kv, keys)
		if folder, base := path.Split(string(kv.Key)); err != nil {
			n.unreadable = append(n.unreadable, Step{path.Base(path.Dir(path.Clean(folder))) + "/" + base, Fail, err.Error()})
			return nil
		}
		o := &object{Unstructured: was, kind: was.GroupVersionKind().GroupKind().String(), Step: Step{Name: was.GetKind() + "/" + was.GetName()}}
		if was.GetNamespace() == name || o.kind == "Namespace" && was.GetName() == name {
			was.SetResourceVersion(strconv.FormatInt(kv.ModRevision, 10))
			n.objects, n.byUID[was.GetUID()] = append(n.objects, o), o
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	find := fmt.Sprintf("this shows when its deletion began: reckon backup changes namespace/%s", name)
	switch own := n.find("Namespace", name); {
	case own == nil:
		return nil, fmt.Errorf("there was no namespace %s at that moment; if it had been deleted, %s", name, find)
	case own.GetDeletionTimestamp() != nil:
		return nil, fmt.Errorf("namespace %s was already being deleted at that moment, so some of its objects may have been gone; %s", name, find)
	}
	slices.SortFunc(n.objects, func(a, b *object) int {
		return cmp.Or(cmp.Compare(a.turn(), b.turn()), cmp.Compare(n.depth(b, 0), n.depth(a, 0)), cmp.Compare(a.Name, b.Name))
	})
	return n, nil
}

func (n *Namespace) find(kind, name string) *object {
	if i := slices.IndexFunc(n.objects, func(o *object) bool { return o.kind == kind && o.GetName() == name }); i >= 0 {
		return n.objects[i]
	}
	return nil
}

// groundwork is what pods need, or are held to, from their start.
var groundwork = []string{
	"Namespace", "NetworkPolicy.networking.k8s.io", "ServiceAccount", "Secret", "ConfigMap", "Role.rbac.authorization.k8s.io",
	"RoleBinding.rbac.authorization.k8s.io", "LimitRange", "PersistentVolumeClaim", "Service",
}

// turn orders the objects. What has an owner comes before that, or an operator would make it anew, with a new password or an empty volume.
func (o *object) turn() int {
	switch i := slices.Index(groundwork, o.kind); {
	case i >= 0:
		return i
	case o.kind == "ResourceQuota":
		// A new one admits nothing until its usage has been counted.
		return len(groundwork) + 3
	case len(o.GetOwnerReferences()) > 0:
		return len(groundwork)
	case !scheme.Scheme.IsGroupRegistered(o.GroupVersionKind().Group):
		return len(groundwork) + 1
	}
	return len(groundwork) + 2
}

// maxDepth ends a cycle of owners.
const maxDepth = 8

// depth counts the owners above an object.
func (n *Namespace) depth(o *object, above int) int {
	depth := above
	for _, reference := range o.GetOwnerReferences() {
		if owner := n.byUID[reference.UID]; owner != nil && above < maxDepth {
			depth = max(depth, n.depth(owner, above+1))
		}
	}
	return depth
}

// remade are the kinds that hold nothing which their controller would not make again.
var remade = []string{"Pod", "ReplicaSet.apps", "ControllerRevision.apps", "EndpointSlice.discovery.k8s.io"}

// whyLeftOut returns nothing for an object that is to come back.
func (n *Namespace) whyLeftOut(o *object, above int) string {
	const madeAgain = "a controller makes it again"
	controller, owners := meta.GetControllerOf(o), o.GetOwnerReferences()
	switch {
	case o.kind == "Event", o.kind == "Lease.coordination.k8s.io":
		return "it was only of use at the time"
	case o.GetDeletionTimestamp() != nil:
		return "it was being deleted"
	case controller != nil && (slices.Contains(remade, o.kind) || o.kind == "Job.batch" && controller.Kind == "CronJob"),
		o.kind == "ConfigMap" && o.GetName() == "kube-root-ca.crt", isPlainDefaultAccount(o.Unstructured):
		return madeAgain
	case o.kind == "Endpoints":
		if service := n.find("Service", o.GetName()); service != nil && service.has("spec", "selector") {
			return madeAgain
		}
	case o.hasEnded():
		return "it had ended, and would run again"
	}
	stays := func(reference meta.OwnerReference) bool {
		return n.byUID[reference.UID] == nil || above == maxDepth || n.whyLeftOut(n.byUID[reference.UID], above+1) == ""
	}
	if len(owners) > 0 && !slices.ContainsFunc(owners, stays) {
		return "its owner is left out"
	}
	return ""
}

func (o *object) has(fields ...string) bool {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, fields...)
	return value != nil
}

func text(object *unstructured.Unstructured, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...) // what is no text counts as missing
	return value
}

func (o *object) hasEnded() bool {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	ends := func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["status"] == "True" && (fields["type"] == "Complete" || fields["type"] == "Failed")
	}
	phase := text(o.Unstructured, "status", "phase")
	return o.kind == "Job.batch" && slices.ContainsFunc(conditions, ends) || o.kind == "Pod" && (phase == "Succeeded" || phase == "Failed")
}

// isPlainDefaultAccount reports whether it is the ServiceAccount that every new namespace gets, as that is made.
func isPlainDefaultAccount(account *unstructured.Unstructured) bool {
	const always = 3 // apiVersion, kind and metadata
	return account.GetAPIVersion() == "v1" && account.GetKind() == "ServiceAccount" && account.GetName() == "default" &&
		len(account.Object) == always && len(account.GetLabels())+len(account.GetAnnotations()) == 0
}

// fresh returns the object without what the API server and the controllers had given it, and without its owners, which may not exist yet.
func (o *object) fresh() *unstructured.Unstructured {
	fresh := o.DeepCopy()
	remove := func(parent string, fields ...string) {
		for _, field := range fields {
			unstructured.RemoveNestedField(fresh.Object, append(strings.Fields(parent), field)...)
		}
	}
	remove("metadata", "uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "ownerReferences", "selfLink")
	switch o.kind {
	case "Pod":
		remove("spec", "ephemeralContainers")
	case "Job.batch":
		if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); !manual {
			remove("spec", "selector")
			remove("metadata labels", "controller-uid", "batch.kubernetes.io/controller-uid")
			remove("spec template metadata labels", "controller-uid", "batch.kubernetes.io/controller-uid")
		}
	case "PersistentVolumeClaim":
		remove("metadata annotations", "pv.kubernetes.io/bind-completed", "pv.kubernetes.io/bound-by-controller", "volume.kubernetes.io/selected-node")
	case "Secret":
		// The token names the uid of an account that is gone, so the controller is to issue another.
		if text(fresh, "type") == "kubernetes.io/service-account-token" {
			remove("metadata annotations", "kubernetes.io/service-account.uid")
			remove("data", "token", "ca.crt")
		}
	}
	return fresh
}
