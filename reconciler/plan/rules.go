package plan

import (
	"slices"
)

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
	keepAliases,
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
	restartOutlivedKubelets,
	sweepNodes,
	configureSystem,
	keepAddons,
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
	keepAliases,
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

type rule func(*planner)

func (p *planner) usualRules() []rule {
	if p.fleet == nil {
		return slices.Concat(hostRules, etcdRules, upkeepRules)
	}
	return slices.Concat(hostRules, etcdRules, nodeRules, upkeepRules)
}

func (p *planner) follow(rules []rule) {
	for _, rule := range rules {
		rule(p)
	}
}
