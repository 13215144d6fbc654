package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// A rule asks the view, and writes to the decision. It sees what the rules before it have decided.
type rule func(*view, *decision)

// rules returns those for the situation that the cluster is in.
func (v *view) rules() []rule {
	switch {
	case v.Phase == fsm.Releasing:
		return []rule{releaseHosts}
	case v.Adopter != nil:
		return adoptionRules
	case v.hasExpired(fsm.EtcdCA):
		return expiryRules
	case v.Restore != nil:
		return restoreRules
	case v.Etcd.Awaited:
		return []rule{checkHosts, awaitRestore}
	case v.Disputed():
		return slices.Concat(disputeRules, v.ifKubernetes(disputeNodeRules))
	case v.hasExpired(fsm.KubernetesCA):
		return slices.Concat(hostRules, etcdRules, kubernetesExpiryRules)
	}
	return v.usualRules()
}

func (v *view) usualRules() []rule {
	return slices.Concat(hostRules, etcdRules, v.ifKubernetes(nodeRules), upkeepRules)
}

func (v *view) ifKubernetes(rules []rule) []rule {
	if v.fleet == nil {
		return nil
	}
	return rules
}

// hostRules bring each host as far as it can come without the others.
var hostRules = []rule{
	checkHosts,
	claimAdoptedHosts,
	runBeforeInstallTasks,
	reportHeldTasks,
	cleanDepartedNodes,
	cleanDepartedHosts,
	setAsideRetiredData,
	prepareCluster,
	updateAliases,
	openFirewalls,
	issueCertificates,
	installMembers,
}

// etcdRules are in priority order: regain quorum, then redundancy, then change.
var etcdRules = []rule{
	foundCluster,
	rebuildDamagedMembers,
	startStoppedMembers,
	removeDeadMembers,
	joinLearner,
	promoteLearner,
	removeStalledLearner,
	addLearner,
	runTasksAfterDrain,
	removeLiveMember,
	compactHistory,
	beginMaintenance,
	restartOutdatedMember,
	recoverSpace,
	rebootHosts,
	reportUnhealthyMembers,
}

// nodeRules follow etcdRules, since Kubernetes needs etcd. They are in priority order: repair, then grow, then shrink, then change.
var nodeRules = []rule{
	haltStrayControlPlanes,
	prepareKubernetes,
	certifyNodes,
	installPackages,
	installNodes,
	startBrokenServices,
	bindAdmins,
	bindKubeletClient,
	joinNodes,
	labelNodes,
	routeNodes,
	floatVirtualAddress,
	restartKubeletsAfterRestore,
	sweepNodes,
	configureSystem,
	applyAddons,
	uncordonNodes,
	removeNodes,
	drainNodes,
	demoteControlPlanes,
	restartOutdatedNodes,
	renewTokens,
	reportUnhealthyNodes,
	reportSmallLinks,
	reportUnverifiedKubelets,
}

// upkeepRules come last, and take the hosts that nothing else needs.
var upkeepRules = []rule{
	watchTrials,
	takeUpDefaults,
	recoverData,
	scheduleBackups,
	rotateKeys,
	rotateAuthorities,
	defragmentMembers,
	runTasks,
	takeBackup,
	keepPolicyAgents,
	reportPolicyAgents,
	reportUnsupportedKernels,
	reportVirtualAddress,
	reportFullDisks,
}

// restoreRules replace all others during a restore. Nothing stops before every member's new data is in place.
var restoreRules = []rule{
	checkHosts,
	runBeforeInstallTasks,
	reportHeldTasks,
	prepareCluster,
	updateAliases,
	openFirewalls,
	issueCertificates,
	installMembers,
	replaceRetiredKey,
	prepareRestore,
	commitRestore,
	stopForRestore,
	restoreMembers,
	finishRestore,
	reportFullDisks,
}

// disputeRules replace all others while members contradict each other or the log. They maintain the hosts, and leave etcd as it is.
var disputeRules = []rule{
	checkHosts,
	reportDispute,
	prepareCluster,
	issueCertificates,
	scheduleBackups,
	reportFullDisks,
}

// disputeNodeRules follow disputeRules, and write nothing to the API.
var disputeNodeRules = []rule{
	prepareKubernetes,
	certifyNodes,
	installPackages,
	installNodes,
	startBrokenServices,
}

// expiryRules replace all others once etcd's CA has expired. No member can be asked, and whatever restarted could not connect again.
var expiryRules = []rule{
	checkHosts,
	replaceExpiredAuthorities,
	reportFullDisks,
}

// kubernetesExpiryRules follow etcdRules once the CA of Kubernetes has expired, and leave the nodes as they are.
var kubernetesExpiryRules = []rule{
	replaceExpiredAuthorities,
	watchTrials,
	scheduleBackups,
	defragmentMembers,
	takeBackup,
	reportFullDisks,
}

// adoptionRules replace all others while a cluster is being adopted. They change nothing that runs.
var adoptionRules = []rule{
	checkHosts,
	claimAdoptedHosts,
	prepareCluster,
	prepareKubernetes,
	finishAdoption,
}
