package client

import (
	"cmp"
	"context"
	"errors"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/audit"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// Plan lists the steps that a file or a request would lead to.
type Plan struct {
	Cluster     string `json:"cluster"`
	NewRevision bool   `json:"newRevision"`
	// Changes is how the file differs from the revision in force, whose number is From. A new cluster has neither.
	From    int            `json:"from,omitempty"`
	Changes []audit.Change `json:"changes,omitempty"`
	// Irreversible says what a rollback cannot bring back.
	Irreversible []string `json:"irreversible,omitempty"`
	// Assumed says what a plan from recorded state takes for granted.
	Assumed []string `json:"assumed,omitempty"`
	// Hold says why the revision would need approval.
	Hold    string         `json:"hold,omitempty"`
	Paused  bool           `json:"paused"`
	Steps   []Step         `json:"steps"`
	Blocked []status.Block `json:"blocked"`
	// Offers are as in a status report. Revision is the number that approves them, once the steps are taken.
	Offers   []plan.Offer `json:"offers,omitempty"`
	Revision int          `json:"-"`
	// Data and Keys are for a restore: what its moment has given, and how that differs from the present data.
	Data *Rewound           `json:"data,omitempty"`
	Keys *backup.Difference `json:"keys,omitempty"`
	// Unfinished says that more steps, and perhaps blocks, would follow.
	Unfinished  bool                 `json:"unfinished,omitempty"`
	UnknownKeys []reconciler.HostKey `json:"-"`
}

// Step is an action on the host, or the cluster, of that name.
type Step struct {
	Name   string   `json:"name"`
	Action fsm.Verb `json:"action"`
	Why    string   `json:"why"`
}

func planOf(cluster string, preview reconciler.Preview) Plan {
	next := Plan{
		Cluster: cluster, NewRevision: preview.NewRevision, Hold: preview.Hold, Paused: preview.Paused, Unfinished: preview.Unfinished,
		Steps: []Step{}, Blocked: status.Blocks(cluster, preview.Rest.Blocks), UnknownKeys: preview.UnknownKeys,
		Offers: preview.Offers, Revision: preview.Revision,
	}
	for _, step := range preview.Steps {
		next.Steps = append(next.Steps, Step{cmp.Or(step.Host.Name, cluster), step.Verb, step.Why})
	}
	return next
}

// Plan observes every host, and returns the steps that applying a file would take if those host keys were trusted. It changes nothing.
func (c *Client) Plan(ctx context.Context, file *config.File, hostKeys []reconciler.HostKey) (Plan, error) {
	name := file.Cluster.Name
	// With no log there is no key to unseal, and no state folder is created.
	var stored *store.Log
	var log reconciler.Log
	s, err := c.open(ctx, name, useLog)
	if err == nil {
		defer s.close()
		stored, err = s.log(ctx)
		log = stored
	}
	if err != nil && !errors.Is(err, ErrNoCluster) {
		return Plan{}, err
	}
	world := live.New(stored, c.Settings)
	defer world.Close()
	preview, err := reconciler.NewPreview(ctx, log, world, reconciler.File{Path: file.Path, Spec: file.Cluster, HostKeys: hostKeys})
	if err == nil && preview.Refusal != "" {
		err = invalidf("%s: %s", file.Path, preview.Refusal)
	}
	next := planOf(name, preview)
	if before := preview.Before; before != nil {
		next.From, next.Changes = before.Number, audit.Compare(before.Spec, file.Cluster)
	}
	return next, err
}

// DryRun observes every host, and returns the steps that a request would lead to. It changes nothing.
func (c *Client) DryRun(ctx context.Context, request reconciler.Request) (Plan, error) {
	draft, err := c.survey(ctx, "", nil)
	if err != nil {
		return Plan{}, err
	}
	return dryRun(ctx, draft, request)
}

func dryRun(ctx context.Context, draft *fsm.Draft, request reconciler.Request) (Plan, error) {
	preview, err := reconciler.PreviewRequest(ctx, draft, request)
	return planOf(draft.Cluster, preview), err
}

// survey observes every host, and changes nothing. It calls use, if that is set, while the hosts are still connected.
func (c *Client) survey(ctx context.Context, cluster string, use func(*fsm.Draft, *live.World) error) (draft *fsm.Draft, _ error) {
	err := c.ReadLog(ctx, cluster, func(log *store.Log) (err error) {
		world := live.New(log, c.Settings)
		defer world.Close()
		if draft, err = reconciler.Survey(ctx, log.Cluster(), log, world); err != nil || use == nil {
			return err
		}
		return use(draft, world)
	})
	return draft, err
}
