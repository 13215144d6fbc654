package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// sources is what a state folder last saw of each cluster file, by path. A
// daemon submits its file only when it differs from this. So an edit made while
// it was stopped counts, and a file that nobody touched never undoes a revision
// from elsewhere, whatever defaults a newer reckon would give it.
type sources map[string]source

type source struct {
	Cluster string `json:"cluster"`
	// File is the digest of the bytes, or empty if the latest were rejected.
	File string `json:"file"`
	// Spec is the digest of the latest valid spec.
	Spec fsm.Digest `json:"spec"`
}

func sourcesPath(stateDir string) string { return filepath.Join(stateDir, "sources.json") }

func readSources(stateDir string) (sources, error) {
	known := sources{}
	content, err := os.ReadFile(sourcesPath(stateDir))
	if errors.Is(err, fs.ErrNotExist) {
		return known, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w; run reckon as the user who owns the state folder, or name another with --state-dir", err)
	}
	if err := json.Unmarshal(content, &known); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); delete it and apply your cluster file once", sourcesPath(stateDir), err)
	}
	return known, nil
}

// noteSource records what a cluster's loop has made of a request.
func noteSource(stateDir, cluster string, request message, reply reconciler.Reply) error {
	file := request.File
	if file == nil && request.Op != reconciler.OpDestroy {
		return nil
	}
	return editSources(stateDir, func(known sources) {
		switch {
		case request.Op == reconciler.OpDestroy:
			maps.DeleteFunc(known, func(_ string, source source) bool { return source.Cluster == cluster })
		case request.Op == reconciler.OpSubmit && reply.Refusal == "":
			known[file.Path] = source{cluster, request.FileDigest, reconciler.SpecDigest(file.Spec)}
		case file.Watched:
			known[file.Path] = source{Cluster: cluster, Spec: known[file.Path].Spec}
		}
	})
}

// editSources locks the record, since with an outside NATS commands share a state folder with its daemon.
func editSources(stateDir string, edit func(sources)) (err error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return err
	}
	lock := flock.New(stateDir, flock.SetFlag(os.O_RDONLY))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	known, err := readSources(stateDir)
	if err != nil {
		return err
	}
	before := maps.Clone(known)
	if edit(known); maps.Equal(before, known) {
		return nil
	}
	content, err := json.MarshalIndent(known, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(sourcesPath(stateDir), content, 0o600)
}

// describes reports whether some file is the cluster's.
func (known sources) describes(cluster string) bool {
	for _, source := range known {
		if source.Cluster == cluster {
			return true
		}
	}
	return false
}
