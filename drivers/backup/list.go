package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// maxReads is how many manifests are read at once.
const maxReads = 8

// Contents is what a destination holds.
type Contents struct {
	// Backups are newest first.
	Backups []Manifest
	// Unusable says, by id, why each of the other manifests does not count.
	Unusable map[string]error
	// lost are the backups that have a manifest, and no archive that can be used.
	lost []Manifest
}

// List returns the cluster's backups, newest first. It passes over those that [Destination.Survey] calls unusable.
func (d *Destination) List(ctx context.Context) ([]Manifest, error) {
	contents, err := d.Survey(ctx)
	return contents.Backups, err
}

// Survey reads the cluster's manifests. It fails only if the destination as a whole does.
func (d *Destination) Survey(ctx context.Context) (Contents, error) {
	objects, err := d.to.list(ctx, d.cluster+"-")
	if err != nil {
		return Contents{}, err
	}
	var ids []string
	archives := map[string]object{}
	for _, o := range objects {
		if id, ok := strings.CutSuffix(o.name, manifestSuffix); ok && d.owns(id) {
			ids = append(ids, id)
		} else if id, ok := strings.CutSuffix(o.name, archiveSuffix); ok && d.owns(id) {
			archives[id] = o
		}
	}

	manifests, flaws := make([]Manifest, len(ids)), make([]error, len(ids))
	reads, readCtx := errgroup.WithContext(ctx)
	reads.SetLimit(maxReads)
	for i, id := range ids {
		reads.Go(func() error {
			manifests[i], flaws[i] = d.manifest(readCtx, id, archives[id])
			// Were an outage passed over, an older backup would pass for the latest.
			if _, down := errors.AsType[outage](flaws[i]); down {
				return flaws[i]
			}
			return context.Cause(readCtx)
		})
	}
	if err := reads.Wait(); err != nil {
		return Contents{}, err
	}

	contents := Contents{Unusable: map[string]error{}}
	for i, id := range ids {
		if flaws[i] == nil {
			contents.Backups = append(contents.Backups, manifests[i])
		} else if !errors.Is(flaws[i], ErrNotFound) { // it was pruned meanwhile
			contents.Unusable[id] = flaws[i]
		}
		if flaws[i] != nil && manifests[i].ID != "" {
			contents.lost = append(contents.lost, manifests[i])
		}
	}
	slices.SortFunc(contents.Backups, func(a, b Manifest) int {
		return cmp.Or(b.Taken.Compare(a.Taken), bySequence(b, a))
	})
	return contents, nil
}

// manifest takes the zero object for an archive that is missing. If only the archive is at fault, it returns the manifest too.
func (d *Destination) manifest(ctx context.Context, id string, archive object) (Manifest, error) {
	content, err := d.to.get(ctx, id+manifestSuffix)
	if err != nil {
		return Manifest{}, err
	}
	defer content.Close()
	m, err := readManifest(content)
	switch {
	case err != nil:
		return Manifest{}, err
	case m.ID != id || m.Cluster != d.cluster:
		return Manifest{}, fmt.Errorf("its manifest is that of %q", m.ID)
	case archive.name == "":
		return m, errors.New("its archive is missing")
	case archive.size != m.Size:
		return m, fmt.Errorf("its archive has %d bytes, and should have %d", archive.size, m.Size)
	}
	return m, nil
}

func bySequence(a, b Manifest) int {
	partsA, _ := parseID(a.ID)
	partsB, _ := parseID(b.ID)
	return cmp.Compare(partsA.sequence, partsB.sequence)
}
