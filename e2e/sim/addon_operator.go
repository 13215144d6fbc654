package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

var addonOperations = []disturbance{
	edit((*sim).editAddon), edit((*sim).dropAddon), edit((*sim).renameAddon), edit((*sim).breakAddon),
	(*sim).deleteAddonObject, (*sim).editAddonObject, (*sim).installRelease, (*sim).breakProxy,
}

// setAddons makes a chain in which each needs the next, so that their names do not give their order. The last may be the pod network.
func (s *sim) setAddons(file *config.Cluster) {
	names := []string{"app", "base"}
	if s.chance(0.3) {
		names, file.Kubernetes.Network.Plugin = append(names, "network"), config.NetworkNone
	}
	file.Files = map[string][]byte{"app": []byte("Namespace/app Deployment/app"), "base": []byte("Namespace/base Deployment/base"), "network": []byte(networkObject)}
	for i, name := range names {
		addon := config.Addon{Name: name, Namespace: name, Manifests: []string{name}, Needs: names[i+1 : min(i+2, len(names))]}
		if s.chance(0.7) {
			addon.Ready = []config.Gate{{Namespace: name, Selector: "app=" + name, MinReady: 1, Timeout: config.Duration{Duration: time.Minute}}}
		}
		file.Addons = append(file.Addons, addon)
	}
}

func (s *sim) editAddon(file *config.Cluster) {
	name := pick(s.random, "app", "base")
	file.Files[name] = fmt.Appendf(nil, "Namespace/%s%s Deployment/%[1]s%[3]d", name, when(s.chance(0.3), "2"), s.IntN(3))
}

func (s *sim) breakAddon(file *config.Cluster) {
	file.Files["base"] = []byte("Namespace/base " + pick(s.random, brokenObject, hookObject))
}

func repairAddons(file *config.Cluster) {
	if base := string(file.Files["base"]); strings.Contains(base, brokenObject) || strings.Contains(base, hookObject) {
		file.Files["base"] = []byte("Namespace/base Deployment/base")
	}
}

// dropAddon takes the first, or the first two, which nothing that stays needs.
func (s *sim) dropAddon(file *config.Cluster) {
	for range 1 + s.IntN(2) {
		if len(file.Addons) > 0 && file.Addons[0].Name != "network" {
			file.Addons = file.Addons[1:]
		}
	}
}

// renameAddon hands all objects of one to another.
func (s *sim) renameAddon(file *config.Cluster) {
	if len(file.Addons) > 0 && file.Addons[0].Name != "network" {
		file.Addons[0].Name += "x"
	}
}

func (s *sim) deleteAddonObject(*task) {
	if k := s.currentKube(); k != nil && len(k.addons.owners) > 0 {
		object := pick(s.random, slices.Sorted(maps.Keys(k.addons.owners))...)
		delete(k.addons.owners, object)
		s.disturb("someone deletes %s", object)
	}
}

func (s *sim) editAddonObject(*task) {
	if k := s.currentKube(); k != nil && len(k.addons.owners) > 0 {
		object := pick(s.random, slices.Sorted(maps.Keys(k.addons.owners))...)
		if k.addons.edited[object] = true; s.chance(0.5) {
			k.addons.scripted = object
		}
		s.disturb("someone edits %s%s", object, when(k.addons.scripted == object, ", with a script that does so again and again"))
	}
}

// installRelease has someone put a release of their own in the place of an addon's.
func (s *sim) installRelease(*task) {
	if k := s.currentKube(); k != nil {
		if _, wanted := addonNamed(s.file, "app"); wanted {
			k.addons.foreign = "app"
			delete(k.addons.owners, "Deployment/app")
			s.disturb("someone installs a release named app")
		}
	}
}

func (s *sim) breakProxy(*task) {
	if k := s.currentKube(); k != nil && k.system[fsm.FileKubeProxy] != "" {
		k.addons.proxyBroken = true
		s.disturb("someone gives kube-proxy an image that does not exist")
	}
}

// followAddonAdvice does in the cluster what a block asks for, and returns the requests that go with that.
func (s *sim) followAddonAdvice(report status.Report) (requests []reconciler.Request, repaired bool) {
	for _, block := range report.Blocked {
		switch k := s.currentKube(); {
		case k == nil:
		case block.Reason == "ProxyNotReady":
			k.addons.proxyBroken, repaired = false, true
			s.disturb("the operator rolls kube-proxy back")
		case block.Reason == "AddonContested":
			k.addons.scripted, requests = "", append(requests, reconciler.Request{Op: reconciler.OpRetry})
		case block.Reason == "ForeignRelease":
			requests = append(requests, reconciler.Request{Op: reconciler.OpApprove, Revision: report.Revision, Only: admit.ScopeAddons})
		}
	}
	return requests, repaired
}

func describeAddons(spec *config.Cluster) (text string) {
	for _, addon := range spec.Addons {
		text += fmt.Sprintf("\n%21saddon %s: %v, needs %v%s", "", addon.Name, objectsOf(spec, addon), addon.Needs, when(addon.Ready != nil, ", with a gate"))
	}
	return text
}
