package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"filippo.io/age"
)

// proofDelay is the wait before a proof that could not be made is tried again.
const proofDelay = 10 * time.Minute

// proof is the claim that one backup and the segments after it give the next backup.
type proof struct {
	to   Point
	next Manifest
}

// setback is why and when a proof could not be made.
type setback struct {
	err error
	at  time.Time
}

// unproven returns those of a log's proofs that can be made and have not been, the oldest first.
func (c *Catalog) unproven(log string) (proofs []proof) {
	for _, base := range slices.Backward(c.Of(log).Backups) {
		next, found := c.successor(base)
		if !found || next.Revision <= base.Revision || slices.Contains(c.verdicts, verdict{base.Chain, next.Revision, true}) {
			continue
		}
		segments, _ := c.following(base)
		if end := slices.IndexFunc(segments, func(s Segment) bool { return s.Last >= next.Revision }); end >= 0 {
			proofs = append(proofs, proof{Point{Base: base, Revision: next.Revision, segments: slices.Clone(segments[:end+1])}, next})
		}
	}
	return proofs
}

// ProofError says that a chain has failed its proof. What failed is no longer offered.
type ProofError struct {
	Chain Chain
	Err   error
}

func (e *ProofError) Error() string { return e.Err.Error() }

// Prove makes the oldest proof that is due, if one is. It unpacks one backup at a time into the scratch folder.
// Any error but a *[ProofError] says nothing of the chain, and that proof then waits while the others go on.
func (v *Inventory) Prove(ctx context.Context, scratch string, key age.Identity) (tried bool, _ error) {
	var due []proof
	v.Read(func(c *Catalog) {
		due = slices.DeleteFunc(c.unproven(v.log), func(p proof) bool { return v.now().Sub(v.setbacks[p.next.ID].at) < proofDelay })
	})
	if len(due) == 0 {
		return false, nil
	}
	err := v.prove(ctx, due[0], scratch, key)
	// Without a backup that is lost, its neighbours make another proof.
	if err != nil && ctx.Err() == nil && !IsLost(err) && !errors.As(err, new(*ProofError)) {
		v.Read(func(*Catalog) { v.setbacks[due[0].next.ID] = setback{err, v.now()} })
	}
	return true, err
}

// Unproven says why a proof could not be made, as long as that still matters.
func (v *Inventory) Unproven() (err error) {
	v.Read(func(c *Catalog) {
		for _, m := range c.lost {
			err = cmp.Or(err, v.lost[m.ID])
		}
		for _, p := range c.unproven(v.log) {
			err = cmp.Or(err, v.setbacks[p.next.ID].err)
		}
	})
	return err
}

// prove replays the chain, compares the keys, values, leases and revisions with the next backup's, and stores the verdict.
func (v *Inventory) prove(ctx context.Context, proof proof, scratch string, key age.Identity) error {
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
	// A segment that is missing may just have been pruned. If not, the next listing shows the hole.
	if flaw, ok := errors.AsType[*SegmentError](err); ok && !errors.Is(flaw.Err, errSegmentMissing) {
		verdicts, failure = []verdict{{base.Chain, max(flaw.After, base.Revision) + 1, false}}, flaw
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

// keyspaceOf returns one that can only be compared, since its file is gone. A backup that turns out to be lost no longer counts.
func (v *Inventory) keyspaceOf(ctx context.Context, m Manifest, scratch string, key age.Identity) (*Keyspace, error) {
	file, err := Scratch(scratch)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := v.unpackSnapshot(ctx, m.ID, file, key); err != nil {
		if err = fmt.Errorf("backup %s: %w", m.ID, err); IsLost(err) {
			v.Read(func(c *Catalog) {
				v.lost[m.ID] = err
				c.DropBackup(m.ID)
			})
		}
		return nil, err
	}
	found, err := Inspect(file)
	if err != nil {
		return nil, err
	}
	return ReadKeyspace(ctx, file, found.Revision)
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
