package live

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/addon"
	"github.com/reckon/reckon/drivers/kubernetes"
	"github.com/reckon/reckon/fsm"
)

// doAddon masks its error, which may quote a chart's values.
func (j job) doAddon(ctx context.Context) error {
	if err := j.changeAddon(ctx); err != nil {
		return errors.New(maskOf(j.Spec).tail(err.Error()))
	}
	return nil
}

func (j job) changeAddon(ctx context.Context) error {
	order := j.Addon
	if j.Verb == fsm.PruneAddon {
		return j.withAddons(ctx, func(ctx context.Context, client *addon.Client) error {
			return client.Prune(ctx, j.fence(), order.Name, order.Remove, order.Approved)
		})
	}
	i := slices.IndexFunc(j.Spec.Addons, func(a config.Addon) bool { return a.Name == order.Name })
	source, err := addon.Load(ctx, j.Spec.Addons[i], j.Spec.Files, filepath.Join(j.settings.StateDir, "downloads", "charts"))
	if err != nil {
		return err
	}
	return j.withAddons(ctx, func(ctx context.Context, client *addon.Client) error {
		return client.Apply(ctx, j.fence(), source, string(order.Content))
	})
}

func (j job) withAddons(ctx context.Context, use func(context.Context, *addon.Client) error) error {
	return j.withAPI(ctx, func(ctx context.Context, api *kubernetes.Client) error {
		client, err := addon.NewClient(ctx, api)
		if err != nil {
			return err
		}
		return use(ctx, client)
	})
}

// askAddons reads the cluster's records of addons, and tries the gates of the file's.
func askAddons(ctx context.Context, api *kubernetes.Client, spec *config.Cluster) (map[string]fsm.AddonSighting, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*apiTimeout)
	defer cancel()
	client, err := addon.NewClient(ctx, api)
	if err != nil {
		return nil, err
	}
	addons := spec.Addons
	gates := make([]fsm.AddonSighting, len(addons))
	var group conc.WaitGroup
	for i, a := range addons {
		group.Go(func() { gates[i].Shut, gates[i].Trouble = firstShut(ctx, api, a.Ready) })
	}
	found, err := client.Survey(ctx)
	group.Wait()
	sightings := map[string]fsm.AddonSighting{}
	for name, s := range found {
		sightings[name] = fsm.AddonSighting{
			Recorded: true, Content: fsm.Digest(s.Content), Needs: s.Needs, Installed: s.Installed, Missing: s.Missing, Leftovers: s.Leftovers, Precious: s.Precious,
		}
	}
	for i, a := range addons {
		seen := sightings[a.Name]
		if seen.Shut = gates[i].Shut; seen.Shut != 0 {
			seen.Trouble = maskOf(spec).tail(gates[i].Trouble)
		}
		sightings[a.Name] = seen
	}
	return sightings, err
}

// firstShut numbers the first gate that is shut, from 1.
func firstShut(ctx context.Context, api *kubernetes.Client, gates []config.Gate) (number int, trouble string) {
	for i, gate := range gates {
		err := twice(ctx, func(ctx context.Context) (err error) {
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
