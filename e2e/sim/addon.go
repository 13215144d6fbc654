package sim

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

const (
	// networkObject is the pod network, and brokenObject has pods that are never ready.
	networkObject = "DaemonSet/network"
	brokenObject  = "Deployment/broken"
	// hookObject is a hook that fails.
	hookObject  = "Job/hook"
	hookFailure = "the hook has failed"
)

// addonStore is what the API holds of addons. It follows drivers/addon.
type addonStore struct {
	records map[string]addonRecord
	// owners holds each object that exists, with the addon whose label it bears.
	owners map[string]string
	// edited holds the objects that someone has changed by hand, and scripted the one that a script changes whenever it is put back.
	edited   map[string]bool
	scripted string
	// foreign is the name of a release that someone else has installed.
	foreign string
	// proxyBroken says that kube-proxy is half rolled out.
	proxyBroken bool
}

// addonRecord's lists are replaced, and never changed.
type addonRecord struct {
	content                   fsm.Digest
	needs, objects, leftovers []string
	// opened says that an observation has found its gates open since it was applied.
	opened bool
	// unproven says that none has found it rolled out since it was given this content.
	unproven bool
}

func newAddonStore() addonStore {
	return addonStore{records: map[string]addonRecord{}, owners: map[string]string{}, edited: map[string]bool{}}
}

func (a addonStore) clone() addonStore {
	a.records, a.owners, a.edited = maps.Clone(a.records), maps.Clone(a.owners), maps.Clone(a.edited)
	for name, r := range a.records {
		// Reckon cannot know how far a snapshot's rollouts had come.
		r.unproven = false
		a.records[name] = r
	}
	return a
}

// objectsOf reads an addon's manifest, which in the model is a list of names.
func objectsOf(spec *config.Cluster, addon config.Addon) (objects []string) {
	for _, file := range addon.Manifests {
		objects = append(objects, strings.Fields(string(spec.Files[file]))...)
	}
	return objects
}

func protected(object string) bool { return strings.HasPrefix(object, "Namespace/") }

func addonNamed(spec *config.Cluster, name string) (config.Addon, bool) {
	if i := slices.IndexFunc(spec.Addons, func(addon config.Addon) bool { return addon.Name == name }); i >= 0 {
		return spec.Addons[i], true
	}
	return config.Addon{}, false
}

// replace gives a record other objects, and keeps those that it loses as leftovers.
func (r *addonRecord) replace(objects []string) {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.leftovers, r.objects))))
	r.objects, r.leftovers = objects, slices.DeleteFunc(all, func(object string) bool { return slices.Contains(objects, object) })
}

// abandoned returns the leftovers of an addon that are still there, and that no other has taken over.
func (a addonStore) abandoned(name string) []string {
	return slices.DeleteFunc(slices.Clone(a.records[name].leftovers), func(object string) bool {
		for _, other := range a.records {
			if slices.Contains(other.objects, object) {
				return true
			}
		}
		return a.owners[object] == ""
	})
}

// gateOpen reports whether an addon's pods are there, and have a node to run on.
func (k *kube) gateOpen(addon config.Addon) bool {
	objects := k.addons.records[addon.Name].objects
	return len(addon.Ready) == 0 || len(objects) > 0 && k.hasReadyNode() &&
		!slices.ContainsFunc(objects, func(object string) bool { return object == brokenObject || k.addons.owners[object] == "" })
}

func (k *kube) hasReadyNode() bool {
	return slices.ContainsFunc(k.nodes, func(n *nodeObject) bool { return n.ready })
}

// rolledOut reports whether an addon's pods run. Only those of the pod network need no Ready node.
func (k *kube) rolledOut(name string) bool {
	return !slices.ContainsFunc(k.addons.records[name].objects, func(object string) bool {
		return object == brokenObject || strings.HasPrefix(object, "Deployment/") && !k.hasReadyNode()
	})
}

func (a addonStore) edits(name string) []string {
	return slices.DeleteFunc(slices.Clone(a.records[name].objects), func(object string) bool { return a.owners[object] != name || !a.edited[object] })
}

func (k *kube) rollouts() map[fsm.ManagedFile]fsm.Rollout {
	if !k.addons.proxyBroken {
		return nil
	}
	return map[fsm.ManagedFile]fsm.Rollout{fsm.FileKubeProxy: {Trouble: "a pod cannot pull its image", Updated: 1}}
}

func (k *kube) surveyAddons(spec *config.Cluster) map[string]fsm.AddonObservation {
	observations := map[string]fsm.AddonObservation{}
	for name, r := range k.addons.records {
		seen := fsm.AddonObservation{Recorded: true, Content: r.content, Needs: r.needs, Installed: len(r.objects) > 0}
		if i := slices.IndexFunc(r.objects, func(object string) bool { return k.addons.owners[object] == "" }); i >= 0 {
			seen.Missing = r.objects[i]
		}
		for _, object := range k.addons.abandoned(name) {
			if protected(object) {
				seen.Protected = append(seen.Protected, object)
			} else {
				seen.Leftovers = true
			}
		}
		observations[name] = seen
	}
	for _, addon := range spec.Addons {
		seen := observations[addon.Name]
		if addon.Name == k.addons.foreign {
			seen.Foreign = "release " + addon.Name
		} else if r := k.addons.records[addon.Name]; r.content == render.AddonContent(spec, addon) {
			if seen.Compared, seen.Edits = true, k.addons.edits(addon.Name); !k.rolledOut(addon.Name) {
				seen.Rolling = "a pod is not ready"
			}
		}
		if r := k.addons.records[addon.Name]; r.content != "" && seen.Rolling == "" {
			r.unproven = false
			k.addons.records[addon.Name] = r
		}
		if r, recorded := k.addons.records[addon.Name]; !k.gateOpen(addon) {
			seen.Shut, seen.Trouble = 1, "a pod is not ready"
		} else if recorded {
			r.opened = true
			k.addons.records[addon.Name] = r
		}
		observations[addon.Name] = seen
	}
	return observations
}

// applyAddon records the objects before it makes them, and their content after.
func (j *job) applyAddon(k *kube) error {
	addon, _ := addonNamed(j.Spec, j.Addon.Name)
	r := k.addons.records[addon.Name]
	if j.Addon.PutBack != nil {
		for _, object := range j.Addon.PutBack {
			k.addons.edited[object] = object == k.addons.scripted
		}
		return nil
	}
	if k.addons.foreign == addon.Name {
		if len(j.Addon.Approved) == 0 {
			return errors.New("someone has just installed its release")
		}
		k.addons.foreign = ""
	}
	r.replace(objectsOf(j.Spec, addon))
	r.unproven = r.unproven || r.content != j.Addon.Content
	r.content, r.needs, r.opened = "", addon.Needs, false
	k.addons.records[addon.Name] = r
	j.task.sleep(j.latency())
	return j.request(func(k *kube) error {
		if slices.Contains(r.objects, hookObject) {
			return &reconciler.Fault{Err: errors.New(hookFailure), Fix: "retry"}
		}
		for _, object := range r.objects {
			k.addons.edited[object] = object == k.addons.scripted
			k.addons.owners[object], k.network = addon.Name, k.network || object == networkObject
		}
		r.content = j.Addon.Content
		k.addons.records[addon.Name] = r
		return nil
	})
}

func (j *job) pruneAddon(k *kube) error {
	name := j.Addon.Name
	r, recorded := k.addons.records[name]
	if !recorded {
		return nil
	}
	if j.Addon.Remove {
		r.content = ""
		r.replace(nil)
		k.addons.records[name] = r
	}
	r.leftovers = slices.DeleteFunc(k.addons.abandoned(name), func(object string) bool {
		goes := !protected(object) || slices.Contains(j.Addon.Approved, object)
		if goes {
			j.checkPruning(object)
			delete(k.addons.owners, object)
		}
		return goes
	})
	if k.addons.records[name] = r; j.Addon.Remove && len(r.leftovers) == 0 {
		delete(k.addons.records, name)
	}
	return nil
}
