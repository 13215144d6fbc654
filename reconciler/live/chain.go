package live

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"filippo.io/age"
	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/recorder"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/gate"
	"github.com/reckon/reckon/reconciler/render"
)

var errNoSource = errors.New("no etcd member is within reach")

// connector tries the members of the present order in turn.
func (w *World) connector(order func() reconciler.Order) recorder.Connector {
	turn := 0
	return func(ctx context.Context, use func(context.Context, recorder.Member) error) error {
		j := job{World: w, Order: order()}
		if len(j.Through) == 0 {
			return errNoSource
		}
		source := j.Through[turn%len(j.Through)]
		turn++
		return fmt.Errorf("etcd on %s: %w", source.Name, j.withFeed(ctx, source, use))
	}
}

// withFeed runs use with a member that agrees with the log. It connects only
// once, so a member that has been restarted, and perhaps forced, is never taken for the one that was checked.
func (j job) withFeed(ctx context.Context, source fsm.HostID, use func(context.Context, recorder.Member) error) error {
	target := j.Targets[source]
	credentials, err := j.etcdCredentials(ctx, j.ClusterContext, target)
	if err != nil {
		return err
	}
	remote, release := j.connections.acquire(j.ClusterContext, target)
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var dialed atomic.Bool
	client, err := etcd.NewClient(render.LocalEndpoint, func(ctx context.Context, address string) (conn net.Conn, err error) {
		if err = errors.New("the connection has ended"); !dialed.Swap(true) {
			conn, err = remote.Dial(ctx, address)
		}
		if err != nil {
			cancel(err)
		}
		return conn, err
	}, credentials)
	if err != nil {
		return err
	}
	defer client.Close()
	feed, err := withEtcdTimeout(ctx, client.NewFeed)
	if j.Gate = (&fsm.Gate{OtherVoters: []fsm.HostID{source}, Need: 1}); err == nil {
		err = gate.CheckHistory(ctx, gateCluster{j}, j.Order)
	}
	if err == nil {
		err = use(ctx, feed)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it answers no linearizable read")
	}
	return err
}

// recipientsOfChain returns those of the last backup. The log has only their names, which are not enough to forge a backup.
func (j job) recipientsOfChain(ctx context.Context) ([]backup.Recipient, error) {
	if listed := j.Spec.Etcd.Backup.Recipients; listed != nil || len(j.Recipients) == 0 {
		return parseRecipients(listed)
	}
	err := errNoSource
	for _, id := range j.Through {
		j.Logins = []fsm.HostID{id}
		login := j.askLogins(ctx)[0]
		if err = login.err; err != nil && !errors.As(err, new(*ssh.NoRootKeyError)) {
			continue
		}
		if recipient, err := backup.ParseRecipient(login.key.Public); err == nil && slices.Contains(j.Recipients, recipient.Name) {
			return []backup.Recipient{recipient}, nil
		}
		return nil, &recorder.BrokenError{Reason: "the SSH login key is no longer the one that opens its backups"}
	}
	return nil, err
}

// handOverDelay spares a quick backup the work of recording. The daemon's recorder then catches up in time.
const handOverDelay = 2 * time.Second

// joinChain notes in the manifest which chain the backup is of, and where etcd is just before the snapshot. If that
// is a new chain, it records until stop is called: a slow upload could otherwise outlast etcd's history.
func (j job) joinChain(ctx context.Context, m *backup.Manifest, to *backup.Destination, key *age.X25519Identity, recipients []backup.Recipient) (stop func(), _ error) {
	var work conc.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	stop = func() { cancel(); work.Wait() }
	if !j.Spec.Etcd.Backup.Continuous() {
		return stop, nil
	}
	inventory := to.Inventory(j.Claim.Log)
	var first, tail backup.Content
	if j.Chain != "" && slices.EqualFunc(recipients, j.Recipients, func(r backup.Recipient, name string) bool { return r.Name == name }) {
		tail, _ = inventory.Tail(ctx, backup.Chain(j.Chain), key) // a chain whose end cannot be read is not continued
	}
	err := j.withEtcd(ctx, j.ClusterContext, j.Targets[j.Through[0]], func(ctx context.Context, client *etcd.Client) error {
		feed, err := withEtcdTimeout(ctx, client.NewFeed)
		if err == nil {
			first, err = recorder.Join(ctx, tail, backup.NewChain(j.Claim.Log, uint64(j.Claim.Fence)), feed)
		}
		return err
	})
	if m.Chain, m.Revision, m.Auth = first.Chain, first.Last, first.Auth; err != nil {
		return stop, fmt.Errorf("%s does not say where etcd is: %w", j.Through[0].Name, err)
	} else if first.Chain == tail.Chain {
		return stop, nil
	}
	options := recorder.Options{
		Connect: j.connector(func() reconciler.Order { return j.Order }), Store: inventory.Store, Recipients: backup.Readers(key, recipients),
	}
	sealed, err := backup.Seal(first, options.Recipients...)
	if err == nil {
		err = options.Store(ctx, sealed)
	}
	work.Go(func() {
		if err == nil && recorder.Sleep(ctx, handOverDelay) {
			_ = recorder.New(first, options).Run(ctx) // the daemon's recorder finds the same break, and reports it
		}
	})
	return stop, err
}
