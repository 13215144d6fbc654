package fsm

import "time"

// Verb names what an action does. Each action is idempotent. A verb is stored in the log, so it is never renamed.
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
	// OpenFirewall has the host's firewall admit the cluster's traffic.
	OpenFirewall Verb = "open-firewall"
	// Drain passes the gate and moves leadership away, to begin maintenance.
	Drain Verb = "drain"
	// Reboot passes the gate, moves leadership away and has the host reboot.
	Reboot Verb = "reboot"
	// CheckReboot asks a host's system whether it needs a reboot.
	CheckReboot Verb = "check-reboot"
	// Backup has a member take and test a snapshot, and stores that with the log and the keys.
	Backup Verb = "backup"
	// CommitRestore gives up the etcd cluster as it is, for the one that its hosts have prepared.
	CommitRestore Verb = "commit-restore"
	// Recover brings part of the data of an earlier moment back into the running cluster.
	Recover Verb = "recover"
	// FinishRestore deletes the daemon's copy of the snapshot.
	FinishRestore Verb = "finish-restore"
	// Sweep deletes the Nodes that a restore has brought back, and that the file does not name or that have another pod subnet.
	Sweep Verb = "sweep"
	// BindAdmins gives the group of the administrators' certificates its rights.
	BindAdmins Verb = "bind-admins"
	// BindKubeletClient gives the user as whom the API servers log in to kubelets its rights.
	BindKubeletClient Verb = "bind-kubelet-client"
	// TakeClaim puts this log's claim on an adopted host, and keeps a copy of another tool's files there.
	TakeClaim Verb = "claim"
	// Release takes this log's claim off a host, and leaves all else as it is.
	Release Verb = "release"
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

// The steps by which a [Key] is replaced.
const (
	// AppointKey makes a new key, which verifies or decrypts, and no more.
	AppointKey Verb = "appoint-key"
	// HandOverKey has the new key sign or encrypt.
	HandOverKey Verb = "hand-over-key"
	// RewriteSecrets has every Secret encrypted with it.
	RewriteSecrets Verb = "rewrite-secrets"
	// RenewTokens records that every kubelet is to restart, and so get its pods new tokens.
	RenewTokens Verb = "renew-tokens"
	// CheckTokens makes sure that a node's pods have those.
	CheckTokens Verb = "check-tokens"
	// RetireKey checks that nothing needs the old key, and takes it away.
	RetireKey Verb = "retire-key"
	// ReplaceKey puts a new service-account key in the old one's place at once, ahead of a restore.
	ReplaceKey Verb = "replace-key"
	// ConfirmKey makes sure that nothing is left of the old key in the cluster.
	ConfirmKey Verb = "confirm-key"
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
	// Install delivers managed files and enables the unit. It starts and stops nothing.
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
	// Restart delivers managed files to a running member and restarts it.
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
	// InstallPackages has the host's package manager install what a node needs.
	InstallPackages Verb = "install-packages"
	// InstallNode delivers managed files and prepares the host. It disturbs no pod.
	InstallNode Verb = "install-node"
	// Pull pulls the images that the node needs.
	Pull Verb = "pull"
	// PullPolicyAgent pulls the image of the agent that enforces NetworkPolicy.
	PullPolicyAgent Verb = "pull-policy-agent"
	// StopPolicyAgent stops that agent's container, and removes its rules.
	StopPolicyAgent Verb = "stop-policy-agent"
	// JoinNode makes the Node object, if an API server is there, and starts the kubelet and the static pods.
	JoinNode Verb = "join-node"
	// StartNode delivers managed files to services that are down or broken, and starts those afresh.
	StartNode Verb = "start-node"
	// RestartNode does so for services that are serving.
	RestartNode Verb = "restart-node"
	// Route tells the node of the other nodes' pods, and its balancer of the control planes.
	Route Verb = "route"
	// FloatAddress sets up, updates or removes the keepalived by which a control plane can hold the virtual address.
	FloatAddress Verb = "float-address"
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

// verbs holds the properties of every verb. verb_properties.go explains the columns.
// The rows have no keys, so that one which omits a column does not compile.
var verbs = map[Verb]verbProperties{
	CreateCA:       {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	CreateKeys:     {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	Fetch:          {noMachine, noTurn, stopsNothing, holdsSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	Alias:          {noMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), leavesEtcdAlone},
	OpenFirewall:   {noMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(5 * time.Minute), leavesEtcdAlone},
	Drain:          {noMachine, takesTurn, stopsHost, holdsSlot, corrective, within(20 * time.Second), noTraits},
	Reboot:         {noMachine, takesTurn, stopsHost, holdsSlot, corrective, within(time.Minute), noTraits},
	CheckReboot:    {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), leavesEtcdAlone},
	Backup:         {noMachine, noTurn, stopsNothing, noSlot, recurring, withTransfer(2 * time.Hour), runsWhilePaused},
	CommitRestore:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	FinishRestore:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	Recover:        {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Hour), noTraits},
	Sweep:          {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	BindAdmins:     {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), changesSystem},
	Release:        {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), runsWhilePaused},
	TakeClaim:      {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), takesClaim},
	TakeDefaults:   {noMachine, noTurn, stopsNothing, holdsSlot, routine, within(time.Minute), noTraits},
	FinishAdoption: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},

	BindKubeletClient: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), changesSystem},

	AppointCA:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	HandOverCA: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	RetireCA:   {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	ReplaceCA:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	ConfirmCA:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},

	AppointKey:     {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	HandOverKey:    {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	RewriteSecrets: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Minute), noTraits},
	RenewTokens:    {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	CheckTokens:    {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(3 * time.Minute), noTraits},
	RetireKey:      {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Minute), noTraits},
	ReplaceKey:     {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	ConfirmKey:     {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Minute), noTraits},

	RunTask:    {noMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), noTraits},
	CheckTask:  {noMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), noTraits},
	SkipTask:   {noMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), noTraits},
	FinishRun:  {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	ApplyAddon: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Minute), changesSystem},
	PruneAddon: {noMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Minute), changesSystem},

	IssueCerts:     {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), takesClaim},
	Install:        {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	Found:          {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), startsEtcd},
	AddLearner:     {memberMachine, editsMembers, stopsNothing, holdsSlot, corrective, within(20 * time.Second), noTraits},
	Join:           {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), startsEtcd},
	Promote:        {memberMachine, editsMembers, stopsNothing, holdsSlot, corrective, within(20 * time.Second), noTraits},
	Start:          {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), startsEtcd},
	Restart:        {memberMachine, takesTurn, stopsMember, holdsSlot, corrective, withTransfer(20 * time.Minute), startsEtcd},
	Snapshot:       {memberMachine, takesTurn, stopsNothing, holdsSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	Remove:         {memberMachine, editsMembers, stopsMember, holdsSlot, corrective, within(20 * time.Second), noTraits},
	SetAside:       {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	Clean:          {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	Schedule:       {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), leavesEtcdAlone},
	PrepareRestore: {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, withTransfer(2 * time.Hour), noTraits},
	Restore:        {memberMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), startsEtcd},
	Defragment:     {memberMachine, takesTurn, stopsMember, holdsSlot, routine, within(6 * time.Minute), noTraits},
	Compact:        {memberMachine, takesTurn, stopsNothing, holdsSlot, recurring, within(6 * time.Minute), noTraits},
	Disarm:         {memberMachine, takesTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},

	CertifyNode:  {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), takesClaim},
	InstallNode:  {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	Pull:         {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	JoinNode:     {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	StartNode:    {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	RestartNode:  {nodeMachine, noTurn, stopsNode, holdsSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	Route:        {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), noTraits},
	FloatAddress: {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(time.Minute), noTraits},
	Label:        {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(20 * time.Second), noTraits},
	Configure:    {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(3 * time.Minute), changesSystem},
	Evict:        {nodeMachine, noTurn, stopsNode, noSlot, corrective, within(20 * time.Second), noTraits},
	Uncordon:     {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(20 * time.Second), noTraits},
	Halt:         {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(3 * time.Minute), noTraits},
	Demote:       {nodeMachine, noTurn, stopsNode, holdsSlot, corrective, within(3 * time.Minute), noTraits},
	DeleteNode:   {nodeMachine, noTurn, stopsNode, holdsSlot, corrective, within(time.Minute), noTraits},
	CleanNode:    {nodeMachine, noTurn, stopsNothing, holdsSlot, corrective, within(3 * time.Minute), noTraits},

	InstallPackages: {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(10 * time.Minute), noTraits},
	PullPolicyAgent: {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, withTransfer(20 * time.Minute), noTraits},
	StopPolicyAgent: {nodeMachine, noTurn, stopsNothing, queuesForSlot, corrective, within(time.Minute), noTraits},
}
