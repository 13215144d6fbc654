package client

import (
	"context"
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/audit"
)

// Rollback returns an earlier revision as a file for [Client.Plan] and [Client.Apply], and what that cannot bring back. It changes nothing.
func (c *Client) Rollback(ctx context.Context, to audit.Revision) (file *config.File, irreversible []string, _ error) {
	if !to.Accepted {
		return nil, nil, fmt.Errorf("revision %d was never in force, so there is no going back to it; if it is still held: reckon approve %[1]d", to.Number)
	}
	state, err := c.readState(ctx, to.Spec.Name)
	if err != nil {
		return nil, nil, err
	}
	if err := admit.CheckRollback(state, to.Number, to.Spec); err != nil {
		return nil, nil, err
	}
	return &config.File{Path: admit.RollbackSource(to.Source, to.Number), Cluster: to.Spec}, admit.Irreversible(state, to.Spec), nil
}
