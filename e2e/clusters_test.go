package e2e

import "testing"

// These are all the labs of make test, the longest first. Scenarios share a lab because founding a cluster costs more
// than most of them do. The package comment says where a new test goes.

func TestKubernetes(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core+", "+worker, 1)
	c.isBuiltThroughCrashes(2)
	c.servesPods(1, 2)
	c.namesThePoliciesThatDoNothing(1, 2)
	c.isHardened(1)
	c.isIdleWhenAppliedAgain(1, 2)
	c.isAdoptedAfterALostLog(1, 2)
	c.file.top = "policy: {settle: 5s, maxUnavailable: 2}"
	d := c.serve("--look-interval", "2s")
	c.haltsAtTheFirstKubeletThatDies(1, 2)
	d.stop()
	c.rollsAKubeletSetting(1, 2)
	c.addonsAreAppliedRepairedAndPruned(idleNetworkManifest, 1, 2)
}

func TestMaintenance(t *testing.T) {
	newRig(t, 3).run(
		databaseIsKeptSmallAndNOSPACEIsCleared,
		rollNeverTakesTwoDownAndHaltsAtAFailure,
		taskOnServingHostsPassesTheGate,
	)
}

func TestRepair(t *testing.T) {
	newRig(t, 4).run(
		foundingSurvivesACrash,
		drainedHostIsLeftAloneAndCountsAsDown,
		driftIsRepairedAtTheDefaultInterval,
		replacementSurvivesCrashes,
		badEditsChangeNothing,
	)
}

func TestMembership(t *testing.T) {
	newRig(t, 5).run(bareHostsBecomeAClusterAndStayIdle, editsGrowShrinkReplaceAndRollUnderWrites)
}

func TestSingleMember(t *testing.T) {
	newRig(t, 1).run(
		applyOnATerminalAsksAndShowsProgress,
		logsAreFollowedAndBundled,
		damagedLogIsNotActedOn,
		embeddedNATSListensBeyondLoopbackOnlyWithTLS,
		restoreKeepsItsSnapshotUntilAnotherIsAccepted,
		raisingTheQuotaEndsNOSPACE,
		backupsAreTakenOnSchedule,
		certificatesFollowTheFileWithoutARestart,
		editWaitsForItsWindow,
		hostDownloadsForItselfOrIsSentTheProgram,
		destroyCleansTheHost,
	)
}

func TestRestore(t *testing.T) { newRig(t, 4).run(restoreReturnsExactlyTheSnapshot) }

func TestRewind(t *testing.T) { newRig(t, 1).run(deletedKeysAreRecoveredAndAMomentIsRestored) }

func TestAdoption(t *testing.T) { newRig(t, 4).run(kubeKeysEtcdIsAdoptedAndUpgradedUnderWrites) }

func TestStandby(t *testing.T) { newRig(t, 3).run(daemonsTakeOverFromEachOther) }

func TestClaims(t *testing.T) { newRig(t, 3).run(onlyOneStateFolderHoldsTheHosts) }

func TestPage(t *testing.T) { newRig(t, 3).run(pageFollowsTheCluster) }

func TestJumpHost(t *testing.T) { newRig(t, 4).run(hardenedHostsBehindAJumpHostBecomeACluster) }

func TestHostDrivers(t *testing.T) {
	newRig(t, 1).run(scriptsHandleInterruptedWork, hostAdmitsOnlyItsHoldersNewestActions, everyKindOfLoginWorks)
}
