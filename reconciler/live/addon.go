package live

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/addon"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// doAddon masks its error, which may quote a chart's values.
func (j job) doAddon(ctx context.Context) error {
	err := j.changeAddon(ctx)
	if err == nil {
		return nil
	}
	fault := &reconciler.Fault{Err: errors.New(maskOf(j.Spec).tail(err.Error()))}
	if errors.Is(err, addon.ErrHook) {
		fault.Fix = "it is not run again before reckon retry, or an edit of the addon"
	}
	return fault
}

func (j job) changeAddon(ctx context.Context) error {
	order, file := j.Addon, addonFile(j.Spec)
	var source *addon.Source
	if j.Verb == fsm.ApplyAddon && order.PutBack == nil {
		var err error
		if source, err = addon.Load(ctx, file.Addons[order.Name].Addon, file.Files, filepath.Join(j.settings.StateDir, "downloads", "charts")); err != nil {
			return err
		}
	}
	return j.withAPI(ctx, func(ctx context.Context, api *kubernetes.Client) error {
		switch client, err := addon.NewClient(ctx, api, file, &j.addons); {
		case err != nil:
			return err
		case j.Verb == fsm.PruneAddon:
			return client.Prune(ctx, j.fence(), order.Name, order.Remove, order.Approved)
		case order.PutBack != nil:
			return client.PutBack(ctx, j.fence(), order.Name, order.PutBack)
		default:
			return client.Apply(ctx, j.fence(), source, order.Approved)
		}
	})
}

func addonFile(spec *config.Cluster) addon.File {
	file := addon.File{Addons: map[string]addon.Wanted{}, Files: spec.Files}
	for _, a := range spec.Addons {
		if content := render.AddonContent(spec, a); content != "" {
			file.Addons[a.Name] = addon.Wanted{Addon: a, Content: string(content)}
		}
	}
	return file
}

// maxEdits bounds an observation. Further edits show once these are undone.
const maxEdits = 100

// askAddons surveys the cluster's addons, and tries the gates of the file's.
func (w *World) askAddons(ctx context.Context, api *kubernetes.Client, spec *config.Cluster) (map[string]fsm.AddonObservation, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*apiTimeout)
	defer cancel()
	client, err := addon.NewClient(ctx, api, addonFile(spec), &w.addons)
	if err != nil {
		return nil, err
	}
	addons := spec.Addons
	gates := make([]fsm.AddonObservation, len(addons))
	var group conc.WaitGroup
	for i, a := range addons {
		group.Go(func() { gates[i].Shut, gates[i].Trouble = firstShutGate(ctx, api, a.Ready) })
	}
	found, err := client.Survey(ctx)
	group.Wait()
	observations := map[string]fsm.AddonObservation{}
	for name, s := range found {
		seen := fsm.AddonObservation{
			Recorded: s.Recorded, Content: fsm.Digest(s.Content), Needs: s.Needs, Timeout: config.Duration{Duration: s.Timeout}, Installed: s.Installed,
			Foreign: s.Foreign, Missing: s.Missing, Outdated: s.Outdated, Overridden: s.Overridden, Compared: s.Compared,
			Leftovers: s.Leftovers, Protected: s.Protected, Hooks: s.Hooks,
		}
		if s.Rollout.Trouble != "" || len(s.Edits)+len(s.Remarks) > 0 {
			// A field's path holds the keys of the lists on its way, which may be a chart's values.
			mask := maskOf(spec)
			seen.Rolling, seen.OnHosts = mask.tail(s.Rollout.Trouble), s.Rollout.OnHosts
			seen.Edits, seen.Remarks = mask.paths(s.Edits), mask.paths(s.Remarks)
		}
		observations[name] = seen
	}
	for i, a := range addons {
		seen := observations[a.Name]
		if seen.Shut = gates[i].Shut; seen.Shut != 0 {
			seen.Trouble = maskOf(spec).tail(gates[i].Trouble)
		}
		observations[a.Name] = seen
	}
	return observations, err
}

// paths masks the fields in some edits. The names of their objects, which come first, are needed to undo them.
func (m mask) paths(edits []string) (masked []string) {
	for _, edit := range edits[:min(len(edits), maxEdits)] {
		if object, path, ok := strings.Cut(edit, " ."); ok {
			edit = object + " ." + m.tail(path)
		}
		masked = append(masked, edit)
	}
	return masked
}

// firstShutGate numbers the first gate that is shut, from 1.
func firstShutGate(ctx context.Context, api *kubernetes.Client, gates []config.Gate) (number int, trouble string) {
	for i, gate := range gates {
		err := withOneRetry(ctx, func(ctx context.Context) (err error) {
			if gate.Path != "" {
				return api.Answers(ctx, gate.Path)
			}
			trouble, err = api.LackOfPods(ctx, gate.Namespace, gate.Selector, gate.MinReady)
			return err
		})
		if errors.Is(err, context.DeadlineExceeded) {
			trouble = fmt.Sprintf("no answer came in %s", apiTimeout.Round(time.Second))
		} else if err != nil {
			trouble = err.Error()
		}
		if trouble != "" {
			return i + 1, trouble
		}
	}
	return 0, ""
}
