package main

import (
	"context"

	"github.com/reckon/reckon/reconciler"
)

// planWithTrust plans, and first asks about the keys of any hosts that are met
// for the first time. The offer gets those that the operator accepts.
func (a *app) planWithTrust(ctx context.Context, offer *reconciler.File) (planResult, error) {
	result, err := a.plan(ctx, *offer)
	if err != nil {
		return result, err
	}
	if offer.HostKeys, err = a.askTrust(ctx, result.unknownKeys); err != nil || offer.HostKeys == nil {
		return result, err
	}
	return a.plan(ctx, *offer)
}

// askTrust shows host keys, if there are any, and returns them if the operator accepts them.
func (a *app) askTrust(ctx context.Context, keys []reconciler.HostKey) ([]reconciler.HostKey, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	var rows [][]string
	for _, key := range keys {
		rows = append(rows, []string{"", key.Host.Name, key.Address, key.Fingerprint})
	}
	a.printf("The keys of these hosts are not known yet:\n\n%s\n%s\n", table(rows),
		styleFaint.Render("To compare, run on a host: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub"))
	answer, err := a.ask(ctx, "Trust these keys? [y/N] ")
	a.printf("\n")
	if err != nil || !isYes(answer) {
		return nil, err
	}
	return keys, nil
}
