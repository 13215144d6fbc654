package client

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/drivers/recovery"
	"github.com/reckon/reckon/reconciler/live"
)

func TestChangesSayWhatTheyCannotShow(t *testing.T) {
	must := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	var notes []string
	c := &Client{Settings: config.Settings{StateDir: t.TempDir()}, Notef: func(format string, values ...any) { notes = append(notes, fmt.Sprintf(format, values...)) }}
	spec := &config.Cluster{Name: "test", Kubernetes: new(config.Kubernetes), Etcd: config.Etcd{Backup: &config.Backup{To: t.TempDir()}}}
	destination, err := live.OpenDestination(spec, c.Settings)
	must(err)
	keys, now := map[string]*age.X25519Identity{}, time.Now().UTC().Truncate(time.Second)
	for _, name := range []string{"old", "new", "wrong"} {
		keys[name], err = age.GenerateX25519Identity()
		must(err)
	}
	// record stores a backup, and a segment for each write. An empty key stands for one that is missing.
	record := func(recipient string, sequence uint64, revision int64, written ...string) {
		m := backup.Manifest{
			ID: backup.ID("test", now, sequence), Log: "log", Chain: backup.NewChain("log", sequence), Taken: now, Complete: now, Revision: revision,
			Recipients: []string{recipient}, SnapshotSHA256: fmt.Sprintf("%x", sha256.Sum256(nil)),
		}
		_, err := destination.Put(t.Context(), keys[recipient], m, bytes.NewReader(nil), bytes.NewReader(nil))
		must(err)
		for _, key := range written {
			content := backup.Content{Segment: backup.Segment{Chain: m.Chain, Number: revision, After: revision, Last: revision + 1, From: now, Until: now.Add(time.Second)}}
			revision, now = revision+1, content.Until
			content.Closed, content.Changes = now, content.Changes.Append(backup.Change{KeyValue: &mvccpb.KeyValue{Key: []byte(key), ModRevision: revision}, Arrived: now})
			if sealed, err := backup.Seal(content, keys[recipient].Recipient()); key != "" {
				must(errors.Join(err, destination.Inventory("log").Store(t.Context(), sealed)))
			}
		}
	}
	record("old", 1, 5, "/a\xff", "/registry/statefulsets/shop/db", "/registry/x.io/databases/shop/db", "", "/lost")
	record("new", 2, 2_000_000_000, "/b", "/b", "/b")

	object := func(resource, namespace, name string) ChangeQuery {
		return ChangeQuery{Objects: recovery.Selector{Resource: resource, Namespace: namespace, Name: name}}
	}
	for _, test := range []struct {
		keys  string
		query ChangeQuery
		want  string
	}{
		{"old", ChangeQuery{Prefix: "/a"}, `"/a\xff"`},
		{"old", ChangeQuery{Prefix: "/a"}, "only part of what was recorded"},
		{"new", ChangeQuery{Prefix: "/b"}, "the private key of old"},
		{"wrong", ChangeQuery{Prefix: "/"}, "opens none of what was recorded; that takes the cluster's key file, or --backup-key with the private key of new or old"},
		{"old", ChangeQuery{Key: "/lost"}, "after revision 8"},
		{"old new", ChangeQuery{Prefix: "/a"}, "RevisionBefore:8"},
		{"old", object("sts", "default", "db"), "in namespace default, but in shop"},
		{"old", object("stateflset", "shop", "db"), "is no kind"},
		{"old", object("database", "shop", "other"), "error: <nil>"},
		{"old", object("secret", "shop", "db"), "error: <nil>"},
	} {
		key := &backup.Key{Names: strings.Fields(test.keys)}
		for _, name := range key.Names {
			key.Identities = append(key.Identities, keys[name])
		}
		notes, test.query.Limit = nil, 20
		found, err := c.FindChanges(t.Context(), test.query, func() (*config.Cluster, error) { return spec, nil }, key)
		if got := fmt.Sprintf("%+v\n%s\nerror: %v", found, notes, err); strings.Count(got, test.want) != 1 {
			t.Errorf("%+v with the key %s does not say %q once:\n%s", test.query, test.keys, test.want, got)
		}
	}
}
