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
	prepareHosts,
	reportHeldTasks,
	cleanDepartedNodes,
	cleanDepartedHosts,
	setAsideRetiredData,
	prepareCluster,
	updateAliases,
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
	finishDrains,
	removeLiveMember,
	compactHistory,
	beginMaintenance,
	restartOutdatedMember,
	recoverSpace,
	rebootHosts,
	reportUnhealthyMembers,
}

// nodeRules come after those, since Kubernetes stands on etcd: repair, then grow, then shrink, then change.
var nodeRules = []rule{
	haltStrayControlPlanes,
	prepareKubernetes,
	certifyNodes,
	installNodes,
	startBrokenServices,
	bindAdmins,
	joinNodes,
	labelNodes,
	routeNodes,
	restartKubeletsAfterRestore,
	sweepNodes,
	configureSystem,
	applyAddons,
	uncordonNodes,
	removeNodes,
	drainNodes,
	demoteControlPlanes,
	restartOutdatedNodes,
	reportUnhealthyNodes,
}

// upkeepRules come last, and take the hosts that nothing else needs.
var upkeepRules = []rule{
	watchTrials,
	takeUpDefaults,
	scheduleBackups,
	rotateAuthorities,
	defragmentMembers,
	runTasks,
	takeBackup,
	reportFullDisks,
}

// restoreRules take the place of all others. Nothing stops before every member's new data is in place.
var restoreRules = []rule{
	checkHosts,
	prepareHosts,
	reportHeldTasks,
	prepareCluster,
	updateAliases,
	issueCertificates,
	installMembers,
	prepareRestore,
	commitRestore,
	stopForRestore,
	restoreMembers,
	finishRestore,
	reportFullDisks,
}

// disputeRules do so while members contradict each other or the log. They keep the hosts going, and leave etcd as it is.
var disputeRules = []rule{
	checkHosts,
	reportDispute,
	prepareCluster,
	issueCertificates,
	scheduleBackups,
	reportFullDisks,
}

// disputeNodeRules follow those, and write nothing to the API.
var disputeNodeRules = []rule{
	prepareKubernetes,
	certifyNodes,
	installNodes,
	startBrokenServices,
}

// expiryRules do so once etcd's CA has expired. No member can be asked, and whatever restarted could not connect again.
var expiryRules = []rule{
	checkHosts,
	replaceExpiredAuthorities,
	reportFullDisks,
}

// kubernetesExpiryRules follow those of etcd once the CA of Kubernetes has expired, and leave the nodes as they are.
var kubernetesExpiryRules = []rule{
	replaceExpiredAuthorities,
	watchTrials,
	scheduleBackups,
	defragmentMembers,
	takeBackup,
	reportFullDisks,
}

// adoptionRules take the place of all others too. They change nothing that runs.
var adoptionRules = []rule{
	checkHosts,
	claimAdoptedHosts,
	prepareCluster,
	prepareKubernetes,
	finishAdoption,
}
