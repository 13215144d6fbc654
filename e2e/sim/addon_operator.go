package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
)

var addonWishes = []mishap{edit((*sim).editAddon), edit((*sim).dropAddon), edit((*sim).renameAddon), edit((*sim).breakAddon), (*sim).deleteAddonObject}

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
	name := pick(s.dice, "app", "base")
	file.Files[name] = fmt.Appendf(nil, "Namespace/%s%s Deployment/%[1]s%[3]d", name, when(s.chance(0.3), "2"), s.IntN(3))
}

func (s *sim) breakAddon(file *config.Cluster) {
	file.Files["base"] = []byte("Namespace/base " + brokenObject)
}

func mendAddons(file *config.Cluster) {
	if strings.Contains(string(file.Files["base"]), brokenObject) {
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
		object := pick(s.dice, slices.Sorted(maps.Keys(k.addons.owners))...)
		delete(k.addons.owners, object)
		s.disturb("someone deletes %s", object)
	}
}

func describeAddons(spec *config.Cluster) (text string) {
	for _, addon := range spec.Addons {
		text += fmt.Sprintf("\n%21saddon %s: %v, needs %v%s", "", addon.Name, objectsOf(spec, addon), addon.Needs, when(addon.Ready != nil, ", with a gate"))
	}
	return text
}
