package events

import "strings"

// Type says what happened: reckon.<kind>.<verb>. Readers must skip types that they don't know.
type Type string

// Kind is the sort of thing that an event is about.
type Kind string

// The kinds.
const (
	KindMember      Kind = "member"
	KindNode        Kind = "node"
	KindAction      Kind = "action"
	KindHost        Kind = "host"
	KindRevision    Kind = "revision"
	KindCluster     Kind = "cluster"
	KindCertificate Kind = "certificate"
	KindKey         Kind = "key"
	KindBackup      Kind = "backup"
	KindTask        Kind = "task"
	KindAddon       Kind = "addon"
)

// A member entered a state. The data is a [Transition].
const (
	MemberAbsent    Type = "reckon.member.absent"
	MemberCerts     Type = "reckon.member.certs"
	MemberInstalled Type = "reckon.member.installed"
	MemberMember    Type = "reckon.member.member"
	MemberHealthy   Type = "reckon.member.healthy"
	MemberDegraded  Type = "reckon.member.degraded"
	MemberLeaving   Type = "reckon.member.leaving"
)

// A node entered a state. The data is a [Transition].
const (
	NodeAbsent    Type = "reckon.node.absent"
	NodeCerts     Type = "reckon.node.certs"
	NodeInstalled Type = "reckon.node.installed"
	NodeMember    Type = "reckon.node.member"
	NodeHealthy   Type = "reckon.node.healthy"
	NodeDegraded  Type = "reckon.node.degraded"
	NodeLeaving   Type = "reckon.node.leaving"
)

// An action began or ended. The data is an [Action].
const (
	ActionStarted   Type = "reckon.action.started"
	ActionSucceeded Type = "reckon.action.succeeded"
	ActionFailed    Type = "reckon.action.failed"
)

// Something became true of a host.
const (
	HostObserved    Type = "reckon.host.observed"
	HostUnreachable Type = "reckon.host.unreachable"
	HostReachable   Type = "reckon.host.reachable"
	HostDrifted     Type = "reckon.host.drifted"
	HostBlocked     Type = "reckon.host.blocked"
	HostUnblocked   Type = "reckon.host.unblocked"
	HostTrusted     Type = "reckon.host.trusted"
	HostDraining    Type = "reckon.host.draining"
	HostUncordoned  Type = "reckon.host.uncordoned"
	HostRebooting   Type = "reckon.host.rebooting"
	HostRebooted    Type = "reckon.host.rebooted"
	HostDissented   Type = "reckon.host.dissented"
	HostSettled     Type = "reckon.host.settled"
	HostMoved       Type = "reckon.host.moved"
	HostAdopted     Type = "reckon.host.adopted"
	HostForgotten   Type = "reckon.host.forgotten"
)

// A cluster file was judged. The data is a [Revision].
const (
	RevisionAccepted Type = "reckon.revision.accepted"
	RevisionHeld     Type = "reckon.revision.held"
	RevisionRejected Type = "reckon.revision.rejected"
)

// Something became true of the whole cluster.
const (
	ClusterCreated          Type = "reckon.cluster.created"
	ClusterImported         Type = "reckon.cluster.imported"
	ClusterAdopting         Type = "reckon.cluster.adopting"
	ClusterAdopted          Type = "reckon.cluster.adopted"
	ClusterTakenOver        Type = "reckon.cluster.taken-over"
	ClusterObserved         Type = "reckon.cluster.observed"
	ClusterSystemObserved   Type = "reckon.cluster.system-observed"
	ClusterConverged        Type = "reckon.cluster.converged"
	ClusterDiverged         Type = "reckon.cluster.diverged"
	ClusterBlocked          Type = "reckon.cluster.blocked"
	ClusterUnblocked        Type = "reckon.cluster.unblocked"
	ClusterPaused           Type = "reckon.cluster.paused"
	ClusterResumed          Type = "reckon.cluster.resumed"
	ClusterRetried          Type = "reckon.cluster.retried"
	ClusterApproved         Type = "reckon.cluster.approved"
	ClusterQuorumLost       Type = "reckon.cluster.quorum-lost"
	ClusterQuorumRestored   Type = "reckon.cluster.quorum-restored"
	ClusterResolved         Type = "reckon.cluster.resolved"
	ClusterRestoring        Type = "reckon.cluster.restoring"
	ClusterRestored         Type = "reckon.cluster.restored"
	ClusterRestoreCancelled Type = "reckon.cluster.restore-cancelled"
	ClusterDestroying       Type = "reckon.cluster.destroying"
	ClusterDestroyed        Type = "reckon.cluster.destroyed"
	ClusterReleasing        Type = "reckon.cluster.releasing"
	ClusterReleased         Type = "reckon.cluster.released"
)

// CertificateIssued says that an operator was given a client certificate. The data is a [Certificate].
const CertificateIssued Type = "reckon.certificate.issued"

// The replacement of a CA was asked for, or is complete. The data is a [Rotation].
const (
	CertificateRotating Type = "reckon.certificate.rotating"
	CertificateRotated  Type = "reckon.certificate.rotated"
)

// The replacement of a key of Kubernetes was asked for, or is complete. The data is a [KeyRotation].
const (
	KeyRotating Type = "reckon.key.rotating"
	KeyRotated  Type = "reckon.key.rotated"
)

// A backup was asked for, a try at one ended, or one was opened without the key file. The data is a [Backup].
const (
	BackupRequested Type = "reckon.backup.requested"
	BackupSucceeded Type = "reckon.backup.succeeded"
	BackupFailed    Type = "reckon.backup.failed"
	BackupOpened    Type = "reckon.backup.opened"
)

// The recording of etcd's writes began, ended, stopped for now or went on, or needs a backup ahead of time. The data is a [Chain].
const (
	BackupChainBegan   Type = "reckon.backup.chain-began"
	BackupChainBroke   Type = "reckon.backup.chain-broke"
	BackupChainStalled Type = "reckon.backup.chain-stalled"
	BackupChainResumed Type = "reckon.backup.chain-resumed"
	BackupDue          Type = "reckon.backup.due"
)

// A recovery of part of the data was asked for, has ended, or was cancelled. The data of the first two is a [Recovery].
const (
	ClusterRecovering        Type = "reckon.cluster.recovering"
	ClusterRecovered         Type = "reckon.cluster.recovered"
	ClusterRecoveryCancelled Type = "reckon.cluster.recovery-cancelled"
)

// A try at a task ended on a host. The data is a [Task].
const (
	TaskSucceeded Type = "reckon.task.succeeded"
	TaskSkipped   Type = "reckon.task.skipped"
	TaskIgnored   Type = "reckon.task.ignored"
	TaskFailed    Type = "reckon.task.failed"
)

// An operator asked for a run of tasks, or it has ended. The data of the second is a [TaskTotals].
const (
	TaskRequested Type = "reckon.task.requested"
	TaskCancelled Type = "reckon.task.cancelled"
	TaskFinished  Type = "reckon.task.finished"
)

// Something became true of an addon. The data is an [Addon], except that AddonApproved has "by" and "objects".
const (
	AddonApplied  Type = "reckon.addon.applied"
	AddonReady    Type = "reckon.addon.ready"
	AddonDrifted  Type = "reckon.addon.drifted"
	AddonPruned   Type = "reckon.addon.pruned"
	AddonApproved Type = "reckon.addon.approved"
)

// Types returns every type that this version writes.
func Types() []Type {
	return []Type{
		MemberAbsent, MemberCerts, MemberInstalled, MemberMember, MemberHealthy, MemberDegraded, MemberLeaving,
		NodeAbsent, NodeCerts, NodeInstalled, NodeMember, NodeHealthy, NodeDegraded, NodeLeaving,
		ActionStarted, ActionSucceeded, ActionFailed,
		HostObserved, HostUnreachable, HostReachable, HostDrifted, HostBlocked, HostUnblocked, HostTrusted,
		HostDraining, HostUncordoned, HostRebooting, HostRebooted, HostDissented, HostSettled, HostMoved, HostAdopted, HostForgotten,
		RevisionAccepted, RevisionHeld, RevisionRejected,
		ClusterCreated, ClusterImported, ClusterAdopting, ClusterAdopted, ClusterTakenOver, ClusterObserved, ClusterSystemObserved,
		ClusterConverged, ClusterDiverged, ClusterBlocked, ClusterUnblocked,
		ClusterPaused, ClusterResumed, ClusterRetried, ClusterQuorumLost, ClusterQuorumRestored, ClusterDestroying, ClusterDestroyed,
		ClusterReleasing, ClusterReleased,
		ClusterApproved, ClusterResolved, ClusterRestoring, ClusterRestored, ClusterRestoreCancelled,
		CertificateIssued, CertificateRotating, CertificateRotated, KeyRotating, KeyRotated, BackupRequested, BackupSucceeded, BackupFailed, BackupOpened,
		BackupChainBegan, BackupChainBroke, BackupChainStalled, BackupChainResumed, BackupDue,
		ClusterRecovering, ClusterRecovered, ClusterRecoveryCancelled,
		TaskSucceeded, TaskSkipped, TaskIgnored, TaskFailed, TaskRequested, TaskCancelled, TaskFinished,
		AddonApplied, AddonReady, AddonDrifted, AddonPruned, AddonApproved,
	}
}

// Kind returns the middle part of the type.
func (t Type) Kind() Kind {
	kind, _, _ := strings.Cut(strings.TrimPrefix(string(t), "reckon."), ".")
	return Kind(kind)
}

// Verb returns the last part of the type.
func (t Type) Verb() string { return string(t[strings.LastIndexByte(string(t), '.')+1:]) }
