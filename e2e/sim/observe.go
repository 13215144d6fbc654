package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// askTimeout is how long etcd has to answer.
const askTimeout = 3 * time.Second

func (s *sim) latency() time.Duration { return s.between(time.Millisecond, 60*time.Millisecond) }

func (s *sim) observationLatency() time.Duration {
	if s.chance(s.faultRates.slowObservation) {
		return s.upTo(14 * time.Second)
	}
	return s.latency()
}

// observe probes a host and then asks its etcd, so the two may disagree. It also returns when it probed.
func (s *sim) observe(t *task, visit reconciler.Visit) (reconciler.VisitResult, time.Time) {
	m := s.machineAt(visit.Host.Node.Address)
	t.sleep(s.observationLatency())
	if failure := s.logIn(t, m, visit.Host); failure != nil {
		return reconciler.VisitResult{Failure: failure}, time.Now()
	}
	if s.chance(s.faultRates.failedObservation) {
		return reconciler.VisitResult{Failure: failure("ProbeFailed")}, time.Now()
	}
	ours := func() bool { return m.claim != nil && m.claim.Log == visit.Claim.Log }
	if visit.Settle != 0 && ours() {
		if !t.await(5*time.Second, func() bool { return m.lock == nil }) {
			return reconciler.VisitResult{}, time.Now()
		}
		if ours() && m.claim.Fence <= visit.Settle {
			m.claim.Fence = visit.Settle + 1
		}
	}
	result, probed, boots := reconciler.VisitResult{Observation: m.probe(visit.Authority)}, time.Now(), m.boots
	if seen := result.Observation; !visit.Host.HasMember {
		result.Observation = &fsm.Observation{HostKey: seen.HostKey, MachineID: seen.MachineID, Arch: seen.Arch, Boot: seen.Boot, Claim: seen.Claim}
	}
	if visit.Host.HasMember && visit.Authority != nil {
		s.judgeHealth(m, result.Observation)
	}
	if visit.Host.HasNode {
		result.Observation.Node = m.probeNode(visit)
	}
	if len(visit.Spec.Tasks) > 0 {
		m.probeTasks(visit, result.Observation)
	}
	if result.Observation.Process != nil && visit.Authority != nil {
		if s.chance(s.faultRates.slowObservation) {
			t.sleep(s.upTo(askTimeout))
		}
		if result.Observation.Answer, result.MemberReport = s.askEtcd(t, m, visit); visit.Host.Member != 0 || !result.Observation.Complains() {
			result.Observation.Links = s.tryLinks(m, visit)
		}
		if result.Observation.Answer != nil && m.process != nil {
			result.DBInUse = m.process.member.cluster.inUse()
		}
	}
	if seen, wal := result.Observation, m.disk().wal; seen.Answer == nil && wal != nil && visit.NeedsRevision && (seen.Stability == fsm.Unstable || visit.Disputed && seen.Process == nil) {
		if result.MemberReport = (&fsm.MemberReport{Cluster: wal.member.cluster.id, Member: wal.member.id, FromDisk: true}); !wal.damaged || wal.readable {
			result.MemberReport.Revision = wal.writes.revision()
		}
	}
	if visit.Host.HasNode {
		result.System = s.askNode(t, m, visit, result.Observation.Node)
	}
	if !m.reachable() || m.boots != boots {
		return reconciler.VisitResult{Failure: failure("Unreachable")}, probed
	}
	if s.chance(s.faultRates.slowObservation) {
		t.sleep(s.upTo(14 * time.Second))
	}
	return result, probed
}

func failure(reason string) *fsm.Failure {
	return &fsm.Failure{Block: events.Block{Reason: reason, Message: "SSH says so"}}
}

// logIn returns why SSH does not get in, or nil.
func (s *sim) logIn(t *task, m *machine, target reconciler.Target) *fsm.Failure {
	switch {
	case !m.reachable():
		t.sleep(s.between(0, 10*time.Second))
		return failure("Unreachable")
	case target.HostKey != "" && target.HostKey != m.hostKey:
		changed := failure("HostKeyChanged")
		changed.OfferedKey = m.hostKey
		return changed
	}
	return nil
}

func (m *machine) probe(authority *fsm.Authority) *fsm.Observation {
	seen := &fsm.Observation{
		HostKey: m.hostKey, MachineID: m.machineID, Arch: "amd64", Boot: m.boot(), Filesystem: m.disk().name, Born: m.born,
		Files: maps.Clone(m.files), Exposed: slices.Clone(m.exposed), Certificates: maps.Clone(m.certificates),
		HasUnit: m.files[fsm.FileUnit] != "", Enabled: m.enabled,
	}
	for leaf, certificate := range seen.Certificates {
		if authority == nil || certificate.Issuer != authority.Issuer(fsm.FileCA) {
			certificate.Issuer = ""
			seen.Certificates[leaf] = certificate
		}
	}
	if m.claim != nil {
		seen.Claim = new(*m.claim)
	}
	if wal := m.disk().wal; wal != nil {
		seen.Data, seen.Preflight.Occupied = &fsm.Data{Cluster: wal.member.cluster.id, Member: wal.member.id}, true
		seen.Restored = wal.token
	}
	if data := m.disk().prepared; data != nil {
		seen.Prepared = data.founding.Token
	}
	if p := m.process; p != nil {
		seen.Process = &fsm.Process{Loaded: p.loaded, Ready: p.ready}
	}
	return seen
}

// listener returns the member that answers on the machine to a client with that CA's certificate, or nil.
func (m *machine) listener(authority *fsm.Authority) *member {
	// etcd opens its client port only once it has been in touch with a quorum.
	if p := m.process; p != nil && p.ready && p.member.answers() && !p.lockedOut() &&
		trusts(p.loaded[fsm.FileCA], authority.Issuer(fsm.FileCA)) && trusts(authority.Files[fsm.FileCA], m.signer) {
		return p.member
	}
	return nil
}

func (s *sim) askEtcd(t *task, m *machine, visit reconciler.Visit) (*fsm.Answer, *fsm.MemberReport) {
	clusterContext := visit.ClusterContext
	var local *member
	t.await(askTimeout, func() bool {
		local = m.listener(clusterContext.Authority)
		return local != nil && (local.learner || local.serves())
	})
	if local == nil {
		return nil, nil
	}
	answer := &fsm.Answer{
		Cluster: local.cluster.id, Member: local.id, Version: local.process().version(), Storage: local.storage(), Leader: local.cluster.leader == local,
		Serving: local.serves(), CaughtUp: local.learner && local.inTouch() && local.inSync(),
	}
	if judgeSpace(answer, local, clusterContext.Spec); s.withDeceit && s.chance(0.5) {
		s.acceptWrite(local.cluster)
	}
	return answer, local.report(visit.Sample)
}

// programOf stands in for the digest of each of a release's programs.
func programOf(version config.Version) fsm.Digest { return fsm.Digest(version.String()) }

func (p *process) version() config.Version {
	version, _ := config.ParseVersion(string(p.loaded[fsm.FileEtcd])) // one that was tampered with reads as none
	return version
}
