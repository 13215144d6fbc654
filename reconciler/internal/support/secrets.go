package support

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

// earlierRevisions is how many from before a bundle's time are searched for secrets.
const earlierRevisions = 20

// gatherer gives a filter all the secrets that a log leads to.
type gatherer struct {
	filter *filter
	since  time.Time
	// recent are the revisions that were in force in the bundle's time, and others those that were held or came before.
	recent, others []fsm.Digest
	// printed is what tasks have printed, and whether that was registered.
	printed map[string]bool
}

func (g *gatherer) note(event events.Event) {
	var revision fsm.RevisionRecord
	var task events.Task
	switch {
	case event.Type.Kind() == events.KindTask && json.Unmarshal(event.Data, &task) == nil:
		g.notePrinted(task.Output, false)
		g.notePrinted(task.Stdout, true)
	case event.Type == events.RevisionHeld && json.Unmarshal(event.Data, &revision) == nil:
		g.others = append(g.others, cmp.Or(revision.Stored, revision.Digest))
	case event.Type == events.RevisionAccepted && json.Unmarshal(event.Data, &revision) == nil:
		if event.Time.Before(g.since) {
			g.others, g.recent = append(g.others, g.recent...), nil
		}
		g.recent = append(g.recent, cmp.Or(revision.Stored, revision.Digest))
	}
}

func (g *gatherer) notePrinted(text string, registered bool) {
	if g.printed == nil {
		g.printed = map[string]bool{}
	}
	g.printed[text] = g.printed[text] || registered
}

func (g *gatherer) finish(ctx context.Context, log *store.Log, state *fsm.State, settings config.Settings) error {
	guesser := newGuesser(g.filter, state.Spec())
	specs := reconciler.SpecReader{Log: log}
	for _, digest := range slices.Concat(g.others[max(0, len(g.others)-earlierRevisions):], g.recent) {
		spec, err := specs.Read(ctx, digest)
		if err != nil {
			return err
		}
		for _, secret := range live.Secrets(spec) {
			if !guesser.read(secret) && slices.Contains(g.recent, digest) {
				g.filter.unreadable[cmp.Or(secret.File, "$"+secret.Env)] = true
			}
		}
		if external := spec.Etcd.External; external != nil {
			guesser.read(config.Secret{File: external.KeyFile})
		}
		guesser.spec(spec)
	}
	for text, registered := range g.printed {
		if guesser.text(text); registered {
			guesser.lines(text)
		}
	}
	guesser.settings(settings)
	return guesser.keys(ctx, log, state)
}

// settings takes the daemon's own secrets. reckon sends them to no host, but a task or a person may.
func (g *guesser) settings(settings config.Settings) {
	passwords, _ := filepath.Glob(filepath.Join(settings.StateDir, "*.password")) // without a match there is nothing to read
	for _, path := range passwords {
		g.read(config.Secret{File: path})
	}
	for _, path := range []string{settings.TokenFile, settings.NATS.CredsFile, settings.NATS.KeyFile} {
		if path != "" && !g.read(config.Secret{File: path}) {
			g.filter.unreadable[path] = true
		}
	}
	g.filter.add(settings.NATS.Password)
	g.filter.add(os.Getenv("AWS_SECRET_ACCESS_KEY"))
}

// read reports whether the secret's value is known.
func (g *guesser) read(secret config.Secret) bool {
	whole, err := secret.Read()
	text, _ := secret.ReadText() // it differs for a file with a byte-order mark
	for _, value := range []string{whole, text} {
		g.filter.add(value)
		g.lines(value)
		g.text(value)
	}
	return err == nil
}

func (g *guesser) keys(ctx context.Context, log *store.Log, state *fsm.State) error {
	if state.Etcd.Authority != nil {
		ca, err := live.LoadAuthority(ctx, log, state.Etcd.Authority)
		if err != nil {
			return err
		}
		g.text(string(ca.KeyPEM()))
	}
	if state.Kubernetes.Keys != nil {
		keyring, err := live.LoadKeyring(ctx, log, state.Kubernetes.Keys)
		if err != nil {
			return err
		}
		for _, key := range keyring.Private() {
			g.text(string(key))
		}
	}
	return nil
}
