package sim

import "slices"

// mutation breaks a safety rule, to show that one of the simulator's checks would notice.
// It names a function and a name that the function uses, so it survives edits around those.
type mutation struct {
	name string
	// trips is the check that must notice.
	trips rule
	// function is written package.name, without a method's receiver.
	function string
	// uses is a function, a field, a variable or a constant.
	uses string
	// becomes takes the place of each use. "true" and "false" take the place of the
	// smallest condition around it, or of the value that is assigned to the field.
	becomes string
}

var mutations = []mutation{
	{"take unknown for absent", observedFirst, "fsm.Identified", "Failure", "true"},
	{"plan before observing", observedFirst, "fsm.Doubt", "unconfirmed", "false"},
	{"keep a stale observation", freshObservation, "fsm.Overtook", "changed", "false"},
	{"keep a stale member list", freshList, "fsm.NoteReport", "changed", "true"},
	{"act though the append failed", intentFirst, "reconciler.commit", "err", "false"},
	{"close an action that may be running", settledForGood, "reconciler.fail", "mayBeRunning", "false"},
	{"disrupt two at once", oneAtATime, "plan.checkQuorumTurn", "quorumTurn", "false"},
	{"skip the gate", quorumKept, "plan.otherVotersNeeded", "min", "0"},
	{"count on a host in maintenance", quorumKept, "plan.isUpWithout", "Live", "v.Serving(h)"},
	{"take an unreachable voter for one that is down", quorumKept, "plan.beginMaintenance", "HasVote", "v.Serving(h)"},
	{"stop the leader as it is", handOver, "plan.gateWithTransferee", "transferee", "fsm.HostID{}"},
	{"give a vote before catch-up", promoteWhenReady, "plan.promoteLearner", "caughtUp", "true"},
	{"skip the live gate", quorumKept, "gate.pollVoters", "Need", "false"},
	{"take a leader for a follower at the gate", handOver, "gate.moveLeadershipAway", "Leader", "true"},
	{"evict an unreachable member", noEviction, "plan.removeDeadMembers", "dataGone", "v.dataGone(h) || h.Failure != nil"},
	{"ignore another filesystem", noEviction, "fsm.DataOn", "HiddenData", "NoData"},
	{"remove before adding", addBeforeRemove, "plan.removeLiveMember", "staying", "false"},
	{"found twice", foundOnce, "plan.foundCluster", "Founding", "nil"},
	{"start a wiped founder again", noAmnesia, "plan.mayStillFound", "HadData", "false"},
	{"ignore a foreign claim", onlyOurs, "plan.checkIdentity", "ClaimedByOther", "false"},
	{"clean a host that is still a member", dataKept, "plan.cleanDepartedHosts", "InCluster", "false"},
	{"remove without a snapshot", snapshotFirst, "plan.removeMember", "Voter", "false"},
	{"upgrade without a snapshot", snapshotFirst, "plan.restartMember", "Version", "false"},
	{"upgrade again before the data has followed", minorByMinor, "plan.awaitsStorage", "StorageHoldsUp", "false"},
	{"roll on after a failure", rollHalts, "plan.disruptionGate", "Disrupted", "false"},
	{"compare with what is on disk", comesToRest, "plan.outdatedFiles", "Process", "&fsm.Process{Loaded: h.Observation.Files}"},
	{"let an edit drop half the members", badEdit, "admit.reasonToHold", "existing", "false"},
	{"let an edit move the data", badEdit, "admit.checkEdit", "dir", "false"},
	{"act on a half-written file at once", halfWritten, "plan.checkFileSettled", "Tentative", "false"},
	{"act while paused", handsOff, "plan.start", "Paused", "false"},
	{"log every observation", staysQuiet, "fsm.Observe", "changed", "true"},
	{"fold other than was drafted", replays, "fsm.Fold", "Time", "event.Time.Add(time.Second)"},
	{"refuse a step of the table", keepsRunning, "fsm.allows", "to", "false"},
	{"panic in an action", keepsRunning, "reconciler.launch", "World", "nil"},
	{"forecast an install that enables nothing", forecasts, "forecast.install", "Enabled", "false"},
}

// nodeMutations are hunted among the seeds with Kubernetes.
var nodeMutations = []mutation{
	{"restart control planes together", oneControlPlane, "plan.controlPlaneGate", "down", "true"},
	{"end a control plane before its replacement serves", oneControlPlane, "plan.removeNodes", "ServesAPI", "false"},
	{"remove the only member that an API server knows", etcdKnown, "plan.checkAPIServersKnowAnother", "serves", "false"},
	{"take a control plane off the balancers too soon", apiKnown, "render.NewFleet", "HasControlPlane", "false"},
	{"take out any number of workers", withinLimit, "plan.workerGate", "limit", "true"},
	{"remove the member before the node", nodeFirst, "plan.removeLiveMember", "Listed", "false"},
	{"force every drain", budgetsKept, "plan.evictPods", "Force", "true"},
	{"delete a Node that is not drained", budgetsKept, "fsm.nodeActionSucceeded", "Holding", "true"},
	{"upgrade a kubelet under its pods", budgetsKept, "plan.restartNode", "upgradesNode", "false"},
	{"delete the Node of a drained host", nodeKept, "plan.removeNodes", "NodeDeparting", "h.NodeDeparting() || evicted(h)"},
	{"give away the subnet of a node that is leaving", ownSubnet, "fsm.shareSubnets", "Listed", "false"},
	{"upgrade a kubelet before the API servers", versionSkew, "plan.olderAPIServer", "Minor", "false"},
	{"uncordon a host in maintenance", handsOff, "plan.uncordonNodes", "Maintenance", "false"},
	{"start a queued action on a host that has changed", observedFirst, "reconciler.startQueued", "changed", "false"},
	{"overlook what workers did between two rounds", comesToRest, "reconciler.turn", "changed", "false"},
	{"never lift a cordon", comesToRest, "plan.uncordonNodes", "wantedNodeFiles", "false"},
	{"roll on before the first node has stayed healthy", nodeSettles, "plan.checkRollAllows", "needsHost", "true"},
	{"take one pool's trial for another's", nodeSettles, "fsm.proofOf", "Kubelet", "true"},
	{"repair every node with new settings at once", nodeSettles, "plan.startBrokenServices", "checkRollAllows", "nil"},
	{"take a node that crashes for healthy", nodesTrulyHealthy, "fsm.JudgeStability", "StabilityWindow", "true"},
	{"discard the kubelet's checkpoints under its pods", budgetsKept, "plan.restartNode", "changesPinning", "false"},
}

// upkeepMutations are hunted among the seeds with upkeep and no Kubernetes.
var upkeepMutations = []mutation{
	{"give the old data up before the new is in place", preparedFirst, "plan.commitRestore", "isPreparedForRestore", "true"},
	{"give the old data up without a snapshot", snapshotFirst, "plan.commitRestore", "Saved", "true"},
	{"restore beside an old member", oldStoppedFirst, "plan.restoreMembers", "running", "false"},
	{"found a cluster that awaits its restore", neverEmpty, "plan.rules", "Awaited", "false"},
	{"take old data for the restored", oldDataOut, "fsm.DataOn", "Restored", "true"},
	{"hand a CA over before it is trusted", trustKept, "plan.rotateAuthorities", "behind", "false"},
	{"call a CA replaced that is still trusted", oldCADropped, "fsm.stepRotation", "ConfirmCA", "RetireCA"},
	{"disarm a database that is still full", noSpaceLoop, "plan.recoverSpace", "full", "false"},
	{"replace an expired CA in stages", comesToRest, "plan.rules", "EtcdCA", "false"},
	{"compact only once etcd refuses writes", roomKept, "plan.compactHistory", "crowded", "true"},
	{"drop all history at the first alarm", recentKept, "plan.compact", "keepRecent", "false"},
	{"compact live data again and again", noSpaceLoop, "plan.membersToCompact", "IsZero", "true"},
	{"defragment without the gate", quorumKept, "plan.defragmentMember", "otherVotersNeeded", "0"},
	{"count on a voter that is about to reboot", quorumKept, "fsm.AwaitsBoot", "From", "false"},
	{"diverge for a backup", backupsAtRest, "fsm.Routine", "corrective", "false"},
}

// nodeUpkeepMutations are hunted among the seeds with both.
var nodeUpkeepMutations = []mutation{
	{"upgrade Kubernetes without a backup", backupFirst, "plan.waitForBackup", "upgrades", "false"},
	{"restore beside an old API server", oldStoppedFirst, "fsm.dropCaches", "StaleControlPlane", "false"},
	{"replace a CA without the workers", trustKept, "plan.rotateAuthorities", "nodes", "v.controlPlanes"},
	{"reboot a node under its pods", budgetsKept, "plan.rebootHost", "evicted", "true"},
}

// keyMutations are hunted among the seeds that replace keys.
var keyMutations = []mutation{
	{"use a key before every API server has it", keysKept, "plan.checkKeysLoaded", "hasLoadedKeys", "true"},
	{"retire a key whose tokens pods still hold", keysKept, "plan.checkTokensRenewed", "behind", "false"},
	{"restore without the retired keys", keysKept, "fsm.recallKeys", "WithRetired", "false"},
}

// taskMutations are hunted among the seeds with tasks and no Kubernetes.
var taskMutations = []mutation{
	{"run half a script", cutHeld, "admit.lostOfTask", "EndsIn", "false"},
	{"forget a task that a cut has dropped", cutHeld, "fsm.noteDroppedTasks", "Tentative", "false"},
	{"run a task whose receipt is there", taskOnce, "plan.dueOn", "Unmet", "true"},
	{"do the last task first", taskOrder, "plan.next", "dueOn", "a.dueOn(a.tasks[len(a.tasks)-1-i], h)"},
	{"drain before the tasks", tasksFirst, "plan.beginMaintenance", "runTasksFirst", "false"},
	{"take every host for the batch", withinBatch, "plan.serialAhead", "batch", "true"},
	{"run a task on a serving host without the gate", quorumKept, "plan.admit", "disturbs", "false"},
	{"run a task on a second host at once", taskSettles, "plan.admit", "isFirst", "true"},
	{"trust a host that seems healthy after a task that lingers", quorumKept, "fsm.proveTasks", "Broken", "false"},
	{"run a task for bare hosts on one that serves", bareOnly, "plan.needsApproval", "BeforeInstall", "false"},
	{"restart before the edit's tasks", taskBeforeRestart, "plan.checkTasksBeforeRestart", "Repairs", "true"},
	{"repair for ever", comesToRest, "fsm.noteRelapses", "Futile", "false"},
	{"run on all what is to run once", oneForAll, "plan.startNextTask", "RunOnce", "false"},
}

// addonMutations are hunted among the seeds with both.
var addonMutations = []mutation{
	{"uninstall what a cut has dropped", cutHeld, "admit.uninstalls", "installs", "false"},
	{"prune what a manifest has lost", cutHeld, "admit.lostEndOfFile", "kept", "false"},
	{"apply an addon before what it needs", needsFirst, "plan.applyAddons", "need", "false"},
	{"take an addon that is half rolled out for ready", comesToRest, "fsm.AddonState", "Rolling", "false"},
	{"take a kube-proxy that is half rolled out for converged", comesToRest, "plan.reportRollouts", "Stale", "true"},
	{"leave a hand edit", comesToRest, "plan.putBackEdits", "Edits", "false"},
	{"fight over a field", comesToRest, "plan.checkNotContested", "contested", "true"},
	{"run a failed hook again", hookOnce, "plan.failedHooks", "Content", "false"},
	{"take a release over unasked", releaseKept, "plan.checkMayTakeOver", "Approved", "true"},
	{"prune a namespace unasked", prunedRightly, "plan.pruneAddons", "object", "true"},
}

// leaseMutations are hunted among the seeds with a standby.
var leaseMutations = []mutation{
	{"trust a lease that has run out", leaseHeld, "reconciler.stopUnlessLeading", "Leads", "true"},
	{"take over without fencing the log", oneWriter, "reconciler.runEpoch", "fencedOthers", "true"},
}

// deceitMutations are hunted among the seeds whose members mislead.
var deceitMutations = []mutation{
	{"take any member's list for the truth", writesKept, "fsm.follows", "removing", "true"},
	{"overlook a revision that went back", writesKept, "fsm.NoteReport", "behind", "false"},
	{"overlook a loss that new writes have covered", writesKept, "fsm.NoteReport", "Lacks", "false"},
	{"replace data that is not damaged", dataKept, "plan.hasDamagedData", "Damaged", "true"},
	{"replace damaged data without a majority", dataKept, "plan.rebuildDamagedMembers", "Quorum", "0"},
	{"overlook a link that works one way", trulyHealthy, "fsm.Failed", "Error", "false"},
	{"take a member that keeps crashing for healthy", trulyHealthy, "fsm.JudgeStability", "proof", "true"},
	{"roll on before the first member has stayed healthy", firstSettles, "plan.restartMember", "checkEarlierMembers", "nil"},
}

// scheduleMutations are hunted among the seeds with a schedule.
var scheduleMutations = []mutation{
	{"roll outside the windows", windowKept, "plan.checkSchedule", "checkWindow", "nil"},
	{"go ahead of a canary", canaryFirst, "plan.checkSchedule", "checkCanaries", "nil"},
	{"follow a canary before its time is over", canaryFirst, "plan.judgeCanaries", "Duration", "0"},
	{"follow a canary without approval", canaryFirst, "plan.judgeCanaries", "CanaryApproval", "false"},
	{"start a stopped member only in a window", neverWaits, "plan.startStoppedMembers", "canActOn", "v.canActOn(h) && v.nextWindow().IsZero()"},
}

// patchMutations are hunted among the seeds with patch runs and Kubernetes.
var patchMutations = []mutation{
	{"reboot every host of a patch run", rebootsAsAsked, "fsm.noteRebootCheck", "reason", `"it may need one"`},
	{"overlook that a system asks for a reboot", rebootsAsAsked, "fsm.noteRebootCheck", "reason", `""`},
	{"patch a node under its pods", patchedDrained, "plan.patchHost", "Drain", "false"},
	{"end a patch run before its cordons", patchedDrained, "plan.seeThrough", "Begun", "map[fsm.HostID]bool{}"},
}

var allMutations = slices.Concat(scheduleMutations, patchMutations, mutations, deceitMutations, nodeMutations, upkeepMutations, nodeUpkeepMutations, keyMutations, taskMutations, addonMutations, leaseMutations)

// mayTrip reports whether a seed is of the kind that the mutation is hunted among.
func (m mutation) mayTrip(seed uint64) bool {
	if slices.Contains(scheduleMutations, m) {
		return HasSchedule(seed)
	}
	if slices.Contains(patchMutations, m) {
		return HasPatches(seed) && HasNodes(seed)
	}
	if slices.Contains(deceitMutations, m) {
		return HasDeceit(seed)
	}
	if slices.Contains(keyMutations, m) {
		return HasKeys(seed)
	}
	if slices.Contains(leaseMutations, m) {
		return HasStandby(seed)
	}
	if ofAddons := slices.Contains(addonMutations, m); ofAddons || slices.Contains(taskMutations, m) {
		return HasTasks(seed) && HasNodes(seed) == ofAddons
	}
	both := slices.Contains(nodeUpkeepMutations, m)
	return HasNodes(seed) == (both || slices.Contains(nodeMutations, m)) && HasUpkeep(seed) == (both || slices.Contains(upkeepMutations, m))
}
