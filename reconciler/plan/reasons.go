package plan

// reason is the fixed word of a block. Operators alert on these, so none is
// ever renamed. An observation that fails brings its own, such as HostKeyChanged.
type reason string

const (
	// About the whole cluster.
	reasonPaused           reason = "Paused"
	reasonLogBehind        reason = "LogBehind"
	reasonQuorumLost       reason = "QuorumLost"
	reasonSplitBrain       reason = "SplitBrain"
	reasonRevisionWentBack reason = "RevisionWentBack"
	reasonEtcdAlarm        reason = "EtcdAlarm"
	reasonExternalEtcdDown reason = "ExternalEtcdDown"
	reasonNetworkMissing   reason = "NetworkMissing"
	reasonNoLeader         reason = "ControlPlaneLeaderless"
	reasonDNSNotReady      reason = "DNSNotReady"
	reasonBackupFailing    reason = "BackupFailing"
	reasonAddonNotReady    reason = "AddonNotReady"
	reasonProxyNotReady    reason = "ProxyNotReady"
	reasonAddonHookFailed  reason = "AddonHookFailed"
	reasonAddonContested   reason = "AddonContested"
	reasonForeignRelease   reason = "ForeignRelease"
	reasonPruneHeld        reason = "PruneHeld"
	reasonDefaultHeld      reason = "DefaultHeld"
	reasonTaskHeld         reason = "TaskHeld"
	reasonCAExpiring       reason = "CAExpiring"
	reasonCAExpired        reason = "CAExpired"
	reasonRestoreNeeded    reason = "RestoreNeeded"
	reasonUnknownMember    reason = "UnknownMember"

	// About NetworkPolicy.
	reasonPolicyNotEnforced   reason = "NetworkPolicyNotEnforced"
	reasonPolicyAgentNotReady reason = "PolicyAgentNotReady"

	// About the virtual address.
	reasonVirtualAddressUnusable reason = "VirtualAddressUnusable"
	reasonVirtualAddressUnheld   reason = "VirtualAddressNotHeld"
	reasonVirtualAddressSplit    reason = "VirtualAddressSplit"

	// About a host.
	reasonMachineChanged     reason = "MachineChanged"
	reasonDuplicateMachineID reason = "DuplicateMachineID"
	reasonClaimedByOther     reason = "ClaimedByOther"
	reasonForeignEtcd        reason = "ForeignEtcd"
	reasonFilesystemChanged  reason = "FilesystemChanged"
	reasonUnsupportedHost    reason = "UnsupportedHost"
	reasonMissingTools       reason = "MissingTools"
	reasonPortBusy           reason = "PortBusy"
	reasonLowDisk            reason = "LowDisk"
	reasonDiskFull           reason = "DiskFull"
	reasonClockSkew          reason = "ClockSkew"
	reasonAddressMissing     reason = "AddressMissing"
	reasonTaskFailed         reason = "TaskFailed"
	reasonTaskInvalid        reason = "TaskInvalid"
	reasonRebootStuck        reason = "RebootStuck"
	reasonInMaintenance      reason = "InMaintenance"

	// About a member.
	reasonActionFailing   reason = "ActionFailing"
	reasonMemberDown      reason = "MemberDown"
	reasonMemberUnstable  reason = "MemberUnstable"
	reasonPeerUnreachable reason = "PeerUnreachable"
	reasonDiskFailing     reason = "DiskFailing"
	reasonDataLost        reason = "DataLost"
	reasonLearnerStalled  reason = "LearnerStalled"
	reasonQuorumAtRisk    reason = "QuorumAtRisk"
	reasonCanaryHeld      reason = "CanaryHeld"
	reasonRollHalted      reason = "RollHalted"

	// About a node.
	reasonForeignKubernetes  reason = "ForeignKubernetes"
	reasonForeignRuntime     reason = "ForeignRuntime"
	reasonHostTooSmall       reason = "HostTooSmall"
	reasonMTUTooLarge        reason = "MTUTooLarge"
	reasonFirewall           reason = "Firewall"
	reasonSELinux            reason = "SELinux"
	reasonNodeNotReady       reason = "NodeNotReady"
	reasonNodeUninitialized  reason = "NodeUninitialized"
	reasonNodeAddressDiffers reason = "NodeAddressDiffers"
	reasonKubeletUnverified  reason = "KubeletUnverified"
	reasonNodeCrashLoop      reason = "NodeCrashLoop"
	reasonControlPlaneAtRisk reason = "ControlPlaneAtRisk"
	reasonTooManyUnavailable reason = "TooManyUnavailable"
	reasonDrainTimedOut      reason = "DrainTimedOut"
)

// These fixes are shared by several blocks.
const (
	fixOtherBlocks = "fix the other blocks that reckon status shows"
	fixDownHosts   = "bring those hosts back, or end their maintenance with reckon uncordon; if one is gone for good, remove it from the file"
)

func fixLowDisk(dir string) string {
	return "free some space there; to see what uses it: du -xh -d 2 " + dir
}
