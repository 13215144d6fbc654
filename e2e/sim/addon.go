package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

const (
	// networkObject is the pod network, and brokenObject has pods that are never ready.
	networkObject = "DaemonSet/network"
	brokenObject  = "Deployment/broken"
)

// addonStore is what the API holds of addons. It follows drivers/addon.
type addonStore struct {
	records map[string]addonRecord
	// owners holds each object that exists, with the addon whose label it bears.
	owners map[string]string
}

// addonRecord's lists are replaced, and never changed.
type addonRecord struct {
	content                   fsm.Digest
	needs, objects, leftovers []string
	// opened says that a look has found its gates open since it was applied.
	opened bool
}

func newAddonStore() addonStore { return addonStore{map[string]addonRecord{}, map[string]string{}} }

func (a addonStore) clone() addonStore {
	return addonStore{maps.Clone(a.records), maps.Clone(a.owners)}
}

// objectsOf reads an addon's manifest, which in the model is a list of names.
func objectsOf(spec *config.Cluster, addon config.Addon) (objects []string) {
	for _, file := range addon.Manifests {
		objects = append(objects, strings.Fields(string(spec.Files[file]))...)
	}
	return objects
}

func precious(object string) bool { return strings.HasPrefix(object, "Namespace/") }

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
	return len(addon.Ready) == 0 || len(objects) > 0 && slices.ContainsFunc(k.nodes, func(n *nodeObject) bool { return n.ready }) &&
		!slices.ContainsFunc(objects, func(object string) bool { return object == brokenObject || k.addons.owners[object] == "" })
}

func (k *kube) surveyAddons(spec *config.Cluster) map[string]fsm.AddonSighting {
	sightings := map[string]fsm.AddonSighting{}
	for name, r := range k.addons.records {
		seen := fsm.AddonSighting{Recorded: true, Content: r.content, Needs: r.needs, Installed: len(r.objects) > 0}
		if i := slices.IndexFunc(r.objects, func(object string) bool { return k.addons.owners[object] == "" }); i >= 0 {
			seen.Missing = r.objects[i]
		}
		for _, object := range k.addons.abandoned(name) {
			if precious(object) {
				seen.Precious = append(seen.Precious, object)
			} else {
				seen.Leftovers = true
			}
		}
		sightings[name] = seen
	}
	for _, addon := range spec.Addons {
		seen := sightings[addon.Name]
		if r, recorded := k.addons.records[addon.Name]; !k.gateOpen(addon) {
			seen.Shut, seen.Trouble = 1, "a pod is not ready"
		} else if recorded {
			r.opened = true
			k.addons.records[addon.Name] = r
		}
		sightings[addon.Name] = seen
	}
	return sightings
}

// applyAddon records the objects before it makes them, and their content after.
func (j *job) applyAddon(k *kube) error {
	addon, _ := addonNamed(j.Spec, j.Addon.Name)
	r := k.addons.records[addon.Name]
	r.replace(objectsOf(j.Spec, addon))
	r.content, r.needs, r.opened = "", addon.Needs, false
	k.addons.records[addon.Name] = r
	j.task.sleep(j.latency())
	return j.request(func(k *kube) error {
		for _, object := range r.objects {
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
		goes := !precious(object) || slices.Contains(j.Addon.Approved, object)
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
