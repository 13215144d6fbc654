package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

const backupKeyFlag = "backup-key"

func addBackupKeyFlag(command *cobra.Command) {
	command.Flags().String(backupKeyFlag, "", "`file` with a recipient's private key, such as the SSH login key, to open the backup without the key file")
}

// readBackupKey returns nil if the flag is not given. The spec is only asked for if the key has a passphrase.
func (a *app) readBackupKey(command *cobra.Command, spec func() (*config.Cluster, error)) (*backup.Key, error) {
	flag := command.Flags().Lookup(backupKeyFlag)
	if !flag.Changed {
		return nil, nil
	}
	path := flag.Value.String()
	file, err := openFile(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 1<<20))
	if err != nil {
		return nil, usageError(explainPath("read", path, err))
	}
	key, err := backup.ParseKey(content, func() ([]byte, error) { return a.passphraseOf(command.Context(), path, spec) })
	if err != nil {
		return nil, usageErrorf("--%s: %s %w", backupKeyFlag, path, err)
	}
	return &key, nil
}

// passphraseOf asks on a terminal, and otherwise takes the one that the cluster's members are logged in to with.
func (a *app) passphraseOf(ctx context.Context, path string, spec func() (*config.Cluster, error)) ([]byte, error) {
	if terminal, ok := a.stdin.(*os.File); ok && isTerminal(terminal) {
		return a.askSecret(ctx, int(terminal.Fd()), "The passphrase of "+path+": ")
	}
	if cluster, err := spec(); err == nil {
		for _, node := range cluster.Nodes {
			if node.Has(config.RoleEtcd) && node.SSH.Passphrase != (config.Secret{}) {
				passphrase, err := node.SSH.Passphrase.Read()
				return []byte(passphrase), err
			}
		}
	}
	return nil, errors.New("run this on a terminal, or set ssh.passphrase in the cluster file")
}

func (a *app) askSecret(ctx context.Context, terminal int, question string) ([]byte, error) {
	before, err := term.GetState(terminal)
	if err != nil {
		return nil, err
	}
	// An interrupt would leave the terminal without its echo.
	defer term.Restore(terminal, before) //nolint:errcheck // There is no other way to try.
	fmt.Fprint(a.stderr, question)
	defer fmt.Fprintln(a.stderr)
	answers := make(chan []byte, 1)
	go func() {
		secret, _ := term.ReadPassword(terminal) // none opens no key
		answers <- secret
	}()
	select {
	case secret := <-answers:
		return secret, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// identities returns what is to open a backup: the key, or else the key file.
func (a *app) identities(key *backup.Key) ([]age.Identity, error) {
	if key != nil {
		return key.Identities, nil
	}
	if isGone(a.settings.KeyFile) {
		return nil, fmt.Errorf("the key file %s is missing; name a copy with --key-file, or give a recipient's private key, by default the SSH login key, with --%s", a.settings.KeyFile, backupKeyFlag)
	}
	identity, err := store.ReadKeyFile(a.settings.KeyFile)
	return []age.Identity{identity}, err
}

// recordDrill tells the cluster's log that a recipient's key has opened a backup.
func (a *app) recordDrill(ctx context.Context, opened *openedSnapshot) error {
	s, err := a.open(ctx, opened.Cluster, visit)
	defer s.close()
	if err == nil {
		_, err = s.send(ctx, reconciler.Request{Op: reconciler.OpOpened, Backup: &events.Backup{ID: opened.id, Recipients: []string{opened.recipient}}})
	}
	return err
}

// leaveDrill is [app.recordDrill] for a machine that has only the cluster's file.
func (a *app) leaveDrill(ctx context.Context, opened *openedSnapshot, spec func() (*config.Cluster, error)) error {
	cluster, err := spec()
	if err != nil {
		return err
	}
	if cluster.Name != opened.Cluster || cluster.Etcd.Backup == nil || cluster.Etcd.Backup.To == "" {
		return fmt.Errorf("the log of %s cannot be reached from here, and the file does not say where its backups go; run this on the daemon's machine", opened.Cluster)
	}
	destination, err := live.OpenDestination(cluster, a.settings)
	if err == nil {
		err = destination.PutDrill(ctx, backup.Drill{ID: opened.id, Recipient: opened.recipient, By: operator()})
	}
	if err == nil {
		a.notef("A note of this drill is in %s. The daemon finds it with its next backup.", destination)
	}
	return err
}
