package fsm

import (
	"slices"
	"time"
)

// Verb names what an action does. Each action is idempotent.
type Verb string

// The actions about the whole cluster, or a host whatever its roles.
const (
	// CreateCA makes etcd's certificate authority and seals it in the store.
	CreateCA Verb = "create-ca"
	// CreateKeys does so for the CAs and other keys of Kubernetes.
	CreateKeys Verb = "create-keys"
	// Fetch downloads and checks a release.
	Fetch Verb = "fetch"
	// Alias keeps the file's hostAliases in /etc/hosts.
	Alias Verb = "alias"
	// Drain passes the gate and moves leadership away, to begin maintenance.
	Drain Verb = "drain"
	// Reboot passes the gate, moves leadership away and has the host reboot.
	Reboot Verb = "reboot"
	// Backup has a member take and test a snapshot, and stores that with the log and the keys.
	Backup Verb = "backup"
	// CommitRestore gives up the etcd cluster as it is, for the one that its hosts have prepared.
	CommitRestore Verb = "commit-restore"
	// FinishRestore deletes the daemon's copy of the snapshot.
	FinishRestore Verb = "finish-restore"
	// Sweep deletes the Nodes that a restore has brought back, and that the file does not name or that have another pod subnet.
	Sweep Verb = "sweep"
	// BindAdmins gives the group of the administrators' certificates its rights.
	BindAdmins Verb = "bind-admins"
	// TakeClaim puts this log's claim on an adopted host, and keeps a copy of another tool's files there.
	TakeClaim Verb = "claim"
	// TakeDefaults records that the cluster has taken up defaults that disturb nothing in it.
	TakeDefaults Verb = "take-defaults"
	// FinishAdoption ends an adoption, in a pause unless the hosts match the file.
	FinishAdoption Verb = "finish-adoption"
)

// The steps by which a CA is replaced. All but the last only seal new keys, which the hosts then follow.
const (
	// AppointCA makes a new CA, which is trusted and signs nothing.
	AppointCA Verb = "appoint-ca"
	// HandOverCA has the new CA sign.
	HandOverCA Verb = "hand-over-ca"
	// RetireCA ends the trust in the old one.
	RetireCA Verb = "retire-ca"
	// ReplaceCA does all three at once, for a CA that has expired.
	ReplaceCA Verb = "replace-ca"
	// ConfirmCA makes sure that every server refuses the old one's certificates.
	ConfirmCA Verb = "confirm-ca"
)

// The operator's own steps.
const (
	// RunTask runs a task on a host, and leaves its receipt there.
	RunTask Verb = "task"
	// CheckTask only runs its check, and leaves the receipt if that passes.
	CheckTask Verb = "check-task"
	// SkipTask only leaves the receipt.
	SkipTask Verb = "skip-task"
	// FinishRun ends an operator's run of tasks.
	FinishRun Verb = "finish-run"
	// ApplyAddon applies an addon's manifests, or installs or upgrades its release.
	ApplyAddon Verb = "apply-addon"
	// PruneAddon deletes what an addon no longer has, or all of it.
	PruneAddon Verb = "prune-addon"
)

// The actions of the member machine.
const (
	// IssueCerts claims the host and gives it the CA and fresh leaf certificates.
	IssueCerts Verb = "certs"
	// Install delivers parts and enables the unit. It starts and stops nothing.
	Install Verb = "install"
	// Found starts a founder for the first time.
	Found Verb = "found"
	// AddLearner puts the host in the member list.
	AddLearner Verb = "add-learner"
	// Join starts a learner for the first time.
	Join Verb = "join"
	// Promote makes a learner a voter.
	Promote Verb = "promote"
	// Start starts a member that has its data.
	Start Verb = "start"
	// Restart delivers parts to a running member and restarts it.
	Restart Verb = "restart"
	// Snapshot saves etcd's data on a serving member's host.
	Snapshot Verb = "snapshot"
	// Remove takes a member off the member list.
	Remove Verb = "remove"
	// SetAside stops etcd and moves its data out of the way.
	SetAside Verb = "set-aside"
	// Clean sets data aside and removes all else of the member from the host.
	Clean Verb = "clean"
	// Schedule sets up, or removes, the timer by which the host takes snapshots.
	Schedule Verb = "schedule"
	// PrepareRestore makes a member's data of a snapshot, beside that which is in use.
	PrepareRestore Verb = "prepare-restore"
	// Restore starts a member on that data.
	Restore Verb = "restore"
	// Defragment has a member give back the free room in its database.
	Defragment Verb = "defragment"
	// Compact drops the older history of every key, or all of it.
	Compact Verb = "compact"
	// Disarm clears the alarm NOSPACE.
	Disarm Verb = "disarm"
)

// The actions of the node machine.
const (
	// CertifyNode claims the host and gives it keys, registry trust and fresh leaf certificates.
	CertifyNode Verb = "certify-node"
	// InstallNode delivers parts and prepares the host. It disturbs no pod.
	InstallNode Verb = "install-node"
	// Pull pulls the images that the node needs.
	Pull Verb = "pull"
	// JoinNode makes the Node object, if an API server is there, and starts the kubelet and the static pods.
	JoinNode Verb = "join-node"
	// StartNode delivers parts to services that are down or broken, and starts those afresh.
	StartNode Verb = "start-node"
	// RestartNode does so for services that are serving.
	RestartNode Verb = "restart-node"
	// Route tells the node of the other nodes' pods, and its balancer of the control planes.
	Route Verb = "route"
	// Label makes the Node object if it is gone, and sets its labels and taints.
	Label Verb = "label"
	// Configure has kubeadm make parts of the system, from a control plane.
	Configure Verb = "configure"
	// Evict cordons the node, and evicts its pods for a short while.
	Evict Verb = "evict"
	// Uncordon lifts reckon's own cordon.
	Uncordon Verb = "uncordon"
	// Halt stops a control plane that has cached what a restore has undone.
	Halt Verb = "halt"
	// Demote takes the control plane off a node that stays.
	Demote Verb = "demote"
	// DeleteNode stops the kubelet, if the host can be reached, and deletes the Node object.
	DeleteNode Verb = "delete-node"
	// CleanNode stops every container and removes all of the node from the host.
	CleanNode Verb = "clean-node"
)

var (
	memberVerbs = []Verb{
		IssueCerts, Install, Found, AddLearner, Join, Promote, Start, Restart, Snapshot, Remove, SetAside, Clean,
		Schedule, PrepareRestore, Restore, Defragment, Compact, Disarm,
	}
	nodeVerbs = []Verb{
		CertifyNode, InstallNode, Pull, JoinNode, StartNode, RestartNode, Route, Label, Configure, Evict, Uncordon, Halt, Demote, DeleteNode, CleanNode,
	}
)

// OfMember reports whether the action belongs to the member machine.
func (v Verb) OfMember() bool { return slices.Contains(memberVerbs, v) }

// OfNode reports whether the action belongs to the node machine.
func (v Verb) OfNode() bool { return slices.Contains(nodeVerbs, v) }

// changesMembership reports whether the action edits etcd's member list.
func (v Verb) changesMembership() bool { return v == AddLearner || v == Promote || v == Remove }

// TakesTurn reports whether the action bears on quorum. Only one such is open at a time.
func (v Verb) TakesTurn() bool {
	return v.changesMembership() || slices.Contains([]Verb{Restart, Drain, Reboot, Snapshot, Defragment, Compact, Disarm}, v)
}

// TakesDown reports whether the action may take a member or a node out of service.
func (v Verb) TakesDown() bool {
	return slices.Contains([]Verb{Restart, Defragment, Remove, Drain, Reboot, RestartNode, Evict, Demote, DeleteNode}, v)
}

// HoldsSlot reports whether the action counts against policy.concurrency. An eviction mostly waits, and a backup holds no host.
func (v Verb) HoldsSlot() bool { return v != Evict && v != Backup }

// Routine reports whether the action is part of being at rest, and no sign that hosts and file differ.
func (v Verb) Routine() bool {
	return v == Backup || v == Compact || v == Defragment || v == TakeDefaults
}

// Timeout is the longest that the action may take.
func (v Verb) Timeout() time.Duration {
	switch v {
	case Fetch, Install, Restart, Snapshot, InstallNode, Pull, JoinNode, StartNode, RestartNode:
		return 20 * time.Minute
	case Backup, PrepareRestore:
		return 2 * time.Hour
	default:
		return v.Linger() + 15*time.Second
	}
}

// Linger is how long after it was sent the command that gives the action its
// effect can still run. Hosts enforce this on themselves, so an action on a
// host that cannot be reached is known to be over after that long.
func (v Verb) Linger() time.Duration {
	switch v {
	case AddLearner, Promote, Remove, Drain, Label, Evict, Uncordon:
		return 20 * time.Second
	case Configure, Halt, Demote, CleanNode:
		return 3 * time.Minute
	case Defragment, Compact:
		return 6 * time.Minute
	case ApplyAddon, PruneAddon:
		return 20 * time.Minute
	default:
		return time.Minute
	}
}
