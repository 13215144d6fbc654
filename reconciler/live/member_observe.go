package live

import (
	"context"
	"encoding/hex"
	"strings"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/etcd"
	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/render"
)

// observeMember adds what etcd says to an observation, and whether it stays up and reaches its peers.
func (w *World) observeMember(ctx context.Context, visit reconciler.Visit, facts host.Facts, result *reconciler.VisitResult) error {
	seen, unit, journal := result.Observation, facts.Units[etcd.Unit], etcd.JournalIn(facts)
	seen.Stability = fsm.JudgeStability(unit.Crashes, facts.Clock)
	if seen.Process != nil {
		seen.Contact = fsm.JudgeContact(journal.CutOff, unit.Started, facts.Clock)
		if err := w.askWithLinks(ctx, visit, result); err != nil {
			return err
		}
	}
	switch words := strings.Join(unit.LastWords, "\n"); {
	case seen.Stability == fsm.Unstable:
		seen.LastWords, seen.Damaged = etcd.LastWords(words), etcd.Damaged(words)
	case seen.Complains() && (seen.Answer == nil || !seen.Answer.CaughtUp):
		seen.LastWords = journal.Complaint
	}
	if seen.Answer == nil && seen.Data != nil && visit.NeedsRevision && (seen.Stability == fsm.Unstable || visit.Disputed && seen.Process == nil) {
		return w.readDatabase(ctx, visit, result)
	}
	return nil
}

func (w *World) askWithLinks(ctx context.Context, visit reconciler.Visit, result *reconciler.VisitResult) error {
	var links []fsm.Link
	var group conc.WaitGroup
	try := func() { links = w.tryLinks(ctx, visit) }
	// A founder's peers are still starting, until it serves.
	founding := visit.Host.Member == 0
	if !founding {
		group.Go(try)
	}
	err := w.withEtcd(ctx, visit.ClusterContext, visit.Host, func(ctx context.Context, client *etcd.Client) error { return w.ask(ctx, client, visit, result) })
	if founding && err == nil && !result.Observation.Complains() {
		try()
	}
	group.Wait()
	result.Observation.Links = links
	return err
}

// ask adds what the host's etcd says. Silence from etcd is a finding; a failure of SSH is an error.
func (w *World) ask(ctx context.Context, client *etcd.Client, visit reconciler.Visit, result *reconciler.VisitResult) error {
	var goal uint64
	if data := result.Observation.Data; data != nil {
		goal = w.noteCommitted(uint64(data.Cluster), 0)
	}
	status, err := withEtcdTimeout(ctx, client.Status)
	if err != nil {
		return context.Cause(ctx)
	}
	said := fsm.MemberReport{Cluster: fsm.ID(status.Cluster), Member: fsm.ID(status.Member), Progress: fsm.Progress{Revision: status.Revision}}
	if !status.Learner {
		// The read may have waited for an election, or for a change of members.
		if heard, later, err := reportOf(ctx, client, visit.Sample); err == nil {
			// One that has just been elected may not have applied an entry of its own term yet.
			if status.Leader == status.Member && later.Leader == later.Member && status.Term == later.Term {
				heard.Term = later.Term
			}
			if later.Leader == later.Member && later.Revision > max(visit.Sampled, 1) && !visit.Disputed {
				heard.Sample, heard.Sampled = sampleAt(ctx, client, later.Revision), true
			}
			said, status = heard, later
			w.noteCommitted(status.Cluster, status.Committed)
		}
	}
	version, _ := config.ParseVersion(status.Version) // a pre-release reads as none
	storage, _ := config.ParseVersion(status.Storage) // and so does none
	result.MemberReport, result.DBSize, result.DBInUse = &said, status.DBSize, status.DBInUse
	result.Observation.Answer = &fsm.Answer{
		Cluster: said.Cluster, Member: said.Member, Version: version, Storage: storage,
		Serving:  said.Peers != nil,
		Leader:   status.Leader == status.Member,
		CaughtUp: status.Learner && status.Leader != 0 && status.Applied >= goal,
	}
	judgeSpace(result.Observation.Answer, status, render.Quota(visit.Spec.Etcd))
	return context.Cause(ctx)
}

// reportOf makes a linearizable read. The status comes after that, so its revision is no lower than any that a client has been given.
func reportOf(ctx context.Context, client *etcd.Client, sample fsm.Sample) (said fsm.MemberReport, status etcd.Status, err error) {
	said.Peers, err = withEtcdTimeout(ctx, func(ctx context.Context) (peers []fsm.Peer, err error) {
		members, err := client.Members(ctx)
		for _, member := range members {
			peers = append(peers, fsm.Peer{ID: fsm.ID(member.ID), URL: member.PeerURL, Learner: member.Learner, Started: member.Started})
		}
		return peers, err
	})
	if err == nil {
		status, err = withEtcdTimeout(ctx, client.Status)
	}
	said.Cluster, said.Member, said.Progress = fsm.ID(status.Cluster), fsm.ID(status.Member), fsm.Progress{Revision: status.Revision, Leader: fsm.ID(status.Leader)}
	said.Lacks = err == nil && lacks(ctx, client, status.Revision, sample)
	return said, status, err
}

// readDatabase finds out how far a member had come that cannot say, since it may hold writes that the others have lost.
func (w *World) readDatabase(ctx context.Context, visit reconciler.Visit, result *reconciler.VisitResult) error {
	remote, release := w.connections.acquire(visit.ClusterContext, visit.Host)
	defer release()
	revision, err := layoutOf(visit.Host).StoredRevision(ctx, remote)
	data := result.Observation.Data
	result.MemberReport = &fsm.MemberReport{Cluster: data.Cluster, Member: data.Member, Progress: fsm.Progress{Revision: revision}, FromDisk: true}
	return err
}

// judgeSpace turns a database's sizes and alarms into discrete facts.
func judgeSpace(answer *fsm.Answer, status etcd.Status, quota int64) {
	for _, alarm := range status.Alarms {
		answer.Alarms = append(answer.Alarms, fsm.Alarm(alarm))
	}
	for _, member := range status.Corrupt {
		answer.Corrupt = append(answer.Corrupt, fsm.ID(member))
	}
	answer.JudgeSize(status.DBSize, status.DBInUse, quota)
}

// noteCommitted returns the highest index that a cluster is known to have committed.
func (w *World) noteCommitted(cluster, index uint64) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.committed[cluster] = max(w.committed[cluster], index)
	return w.committed[cluster]
}

// sampleTimeout bounds the wait for a write that etcd has no record of, such as the last before a restore. One that it has comes within 100 ms.
const sampleTimeout = time.Second

// lacks reports whether a member that serves at a revision is sure not to hold the sampled write.
func lacks(ctx context.Context, client *etcd.Client, revision int64, sample fsm.Sample) bool {
	key, err := hex.DecodeString(sample.Key)
	if len(key) == 0 || err != nil {
		return false
	}
	if revision < sample.Revision {
		return true
	}
	digest, err := withEtcdTimeout(ctx, func(ctx context.Context) (string, error) { return client.DigestOfWrite(ctx, key, sample.Revision) })
	return err == nil && fsm.Digest(digest) != sample.Digest
}

// sampleAt returns the zero sample if the write cannot be read.
func sampleAt(ctx context.Context, client *etcd.Client, revision int64) fsm.Sample {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	key, err := client.KeyChangedAt(ctx, revision)
	if err != nil {
		return fsm.Sample{}
	}
	digest, err := client.DigestOfWrite(ctx, key, revision)
	if err != nil {
		return fsm.Sample{}
	}
	return fsm.Sample{Revision: revision, Key: hex.EncodeToString(key), Digest: fsm.Digest(digest)}
}
