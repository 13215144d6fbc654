package main

import (
	"context"

	"github.com/reckon/reckon/reconciler"
)

// planWithTrust plans, and first asks about the keys of any hosts that are met
// for the first time. The offer gets those that the operator accepts.
func (a *app) planWithTrust(ctx context.Context, offer *reconciler.File) (planResult, error) {
	result, err := a.plan(ctx, *offer)
	if err != nil || len(result.unknownKeys) == 0 {
		return result, err
	}
	var rows [][]string
	for _, key := range result.unknownKeys {
		rows = append(rows, []string{"", key.Host.Name, key.Address, key.Fingerprint})
	}
	a.printf("The keys of these hosts are not known yet:\n\n%s\n%s\n", table(rows),
		styleFaint.Render("To compare, run on a host: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub"))
	answer, err := a.ask(ctx, "Trust these keys? [y/N] ")
	a.printf("\n")
	if err != nil || !isYes(answer) {
		return result, err
	}
	offer.HostKeys = result.unknownKeys
	return a.plan(ctx, *offer)
}
