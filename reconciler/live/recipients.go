package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
)

// recipients returns those of a backup taken now, and notes in its record where they come from.
func (j job) recipients(ctx context.Context, record *fsm.BackupRecord) ([]backup.Recipient, error) {
	listed := j.Spec.Etcd.Backup.Recipients
	if listed == nil {
		recipient, path, err := loginRecipient(j.askLogins(ctx), j.Recipients)
		if err != nil {
			record.NoLoginKey = err.Error()
			return nil, ctx.Err()
		}
		record.LoginKey = path
		return []backup.Recipient{recipient}, nil
	}
	return parseRecipients(listed)
}

func parseRecipients(listed []string) (recipients []backup.Recipient, _ error) {
	for _, text := range listed {
		recipient, err := backup.ParseRecipient(text)
		if err != nil {
			return nil, fmt.Errorf("etcd.backup.recipients: %w", err)
		}
		recipients = append(recipients, recipient)
	}
	return recipients, nil
}

// hostLogin is what [ssh.Client.RootKey] has said of a host.
type hostLogin struct {
	host string
	key  ssh.KeyFile
	err  error
}

func (j job) askLogins(ctx context.Context) []hostLogin {
	return concurrently(j.Logins, func(id fsm.HostID) hostLogin {
		remote, release := j.connections.acquire(j.ClusterContext, j.Targets[id])
		defer release()
		key, err := remote.RootKey(ctx)
		return hostLogin{id.Name, key, err}
	})
}

// loginRecipient returns the key whose holder could read all that a backup holds anyway. A host that is down
// takes nothing from a key that the last backup had, since that is when backups are needed most.
func loginRecipient(logins []hostLogin, last []string) (_ backup.Recipient, path string, _ error) {
	var first, silent hostLogin
	for _, login := range logins {
		switch {
		case errors.As(login.err, new(*ssh.NoRootKeyError)):
			return backup.Recipient{}, "", fmt.Errorf("on %s, %w", login.host, login.err)
		case login.err != nil:
			silent = login
		case first.host == "":
			first = login
		case login.key.Public != first.key.Public:
			return backup.Recipient{}, "", fmt.Errorf("%s and %s take different keys", first.host, login.host)
		}
	}
	recipient, err := backup.ParseRecipient(first.key.Public)
	switch {
	case silent.host != "" && !slices.Contains(last, recipient.Name):
		return backup.Recipient{}, "", fmt.Errorf("it could not be tried on %s", silent.host)
	case err != nil:
		return backup.Recipient{}, "", fmt.Errorf("%s is no Ed25519 key, and no RSA key of 2048 bits or more", first.key.Path)
	}
	return recipient, first.key.Path, nil
}

// formerRecipients takes backups newest first.
func formerRecipients(backups []backup.Manifest, present []string) (former []fsm.FormerRecipient) {
	opens := map[string][]string{}
	for _, m := range backups {
		for _, name := range m.Recipients {
			if !slices.Contains(present, name) {
				opens[name] = append(opens[name], m.ID)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(opens)) {
		ids := opens[name]
		former = append(former, fsm.FormerRecipient{Name: name, Backups: len(ids), Oldest: ids[len(ids)-1], Newest: ids[0]})
	}
	return former
}
