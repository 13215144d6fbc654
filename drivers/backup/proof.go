package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"filippo.io/age"
)

// Proof is the claim that one backup and the segments after it give the next backup.
type Proof struct {
	to   Point
	next Manifest
}

// Unproven returns the oldest of a log's proofs that can be made, and has not been.
func (c *Catalog) Unproven(log string) (_ Proof, found bool) {
	for _, base := range slices.Backward(c.Of(log).Backups) {
		next, found := c.successor(base)
		if !found || next.Revision <= base.Revision || slices.Contains(c.verdicts, verdict{base.Chain, next.Revision, true}) {
			continue
		}
		segments, _ := c.following(base)
		if end := slices.IndexFunc(segments, func(s Segment) bool { return s.Last >= next.Revision }); end >= 0 {
			return Proof{Point{Base: base, Revision: next.Revision, segments: slices.Clone(segments[:end+1])}, next}, true
		}
	}
	return Proof{}, false
}

// ProofError says that a chain has failed its proof. What failed is no longer offered.
type ProofError struct {
	Chain Chain
	Err   error
}

func (e *ProofError) Error() string { return e.Err.Error() }

// Prove replays the chain, compares the keys, values, leases and revisions with the next backup's, and stores the verdict.
// It unpacks one backup at a time into the scratch folder. Any error but a *[ProofError] says nothing of the chain.
func (v *Inventory) Prove(ctx context.Context, proof Proof, scratch string, key age.Identity) error {
	base, next := proof.to.Base, proof.next
	if free, err := folder(scratch).free(); err != nil || free < 2*max(base.SnapshotSize, next.SnapshotSize) {
		return fmt.Errorf("%s has less free room than twice the size of etcd's database", scratch)
	}
	replayed, err := v.keyspaceOf(ctx, base, scratch, key)
	var actual *Keyspace
	if err == nil {
		err = v.Replay(ctx, replayed, proof.to, key)
	}
	if err == nil {
		actual, err = v.keyspaceOf(ctx, next, scratch, key)
	}
	verdicts := []verdict{{base.Chain, next.Revision, true}}
	var failure error
	if flaw, ok := errors.AsType[*SegmentError](err); ok {
		verdicts, failure = []verdict{{base.Chain, max(flaw.After, base.Revision) + 1, false}}, flaw
	} else if errors.Is(err, ErrDamaged) || errors.Is(err, ErrCutShort) {
		verdicts, failure = []verdict{{base.Chain, base.Revision + 1, false}}, err
	} else if err != nil {
		return err
	} else if d := replayed.compare(actual, func(a, b record) bool { return a == b }); d != (Difference{}) {
		// Either may be the one that is wrong, so the segments do not continue the later backup either.
		verdicts = []verdict{{base.Chain, base.Revision + 1, false}, {base.Chain, next.Revision + 1, false}}
		failure = fmt.Errorf("backup %s and the writes after it differ from backup %s in %d of the keys", base.ID, next.ID, d.Added+d.Changed+d.Removed)
	}
	for _, verdict := range verdicts {
		if err := putBytes(ctx, v.segments(), verdict.name(), fmt.Appendf(nil, "%s to %s\n", base.ID, next.ID)); err != nil {
			return err
		}
		v.Read(func(c *Catalog) { c.verdicts = append(c.verdicts, verdict) })
	}
	if failure != nil {
		return &ProofError{base.Chain, failure}
	}
	return nil
}

// keyspaceOf returns one that can only be compared, since its file is gone.
func (d *Destination) keyspaceOf(ctx context.Context, m Manifest, scratch string, key age.Identity) (*Keyspace, error) {
	file, err := Scratch(scratch)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := d.unpackSnapshot(ctx, m.ID, file, key); err != nil {
		return nil, fmt.Errorf("backup %s: %w", m.ID, err)
	}
	found, err := Inspect(file)
	if err != nil {
		return nil, err
	}
	return ReadKeyspace(file, found.Revision)
}

func (d *Destination) unpackSnapshot(ctx context.Context, id string, to *os.File, key age.Identity) error {
	archive, err := d.Get(ctx, id)
	if err != nil {
		return err
	}
	defer archive.Close()
	_, err = Unpack(archive, io.Discard, to, key)
	return err
}
