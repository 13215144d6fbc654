package client

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// goal reports whether an operation has ended. An error means that it never will.
type goal func(status.Report) (bool, error)

// converged reports whether fresh observations have left nothing to do.
func converged(report status.Report) bool {
	return report.Converged && !report.Observing && report.Trouble == "" && len(report.Running)+len(report.Waiting) == 0
}

// idle reports whether fresh observations have left nothing that reckon could do by itself.
func idle(report status.Report) bool {
	return converged(report) || (report.Stuck || report.Scheduled) && !report.Observing
}

// unlessBlocked gives up on a goal when only blocks remain.
func unlessBlocked(reached goal) goal {
	return func(report status.Report) (bool, error) {
		if done, err := reached(report); done || err != nil || !report.Stuck || report.Observing {
			return done, err
		}
		return false, errBlocked
	}
}

// convergedOn is the goal of a revision that has just been accepted.
func convergedOn(spec fsm.Digest) goal {
	return func(report status.Report) (bool, error) {
		switch {
		case !report.Live:
			return false, nil
		case report.Phase != fsm.Kept:
			return false, fmt.Errorf("the cluster is no longer managed: it is %s", report.Phase)
		case report.Digest != spec:
			return false, fmt.Errorf("revision %d was accepted meanwhile; reckon wait follows that one", report.Revision)
		}
		return converged(report), nil
	}
}

func adopted(report status.Report) (bool, error) {
	_, inProgress := report.Operation(status.Adopting)
	return !inProgress && (report.Paused && !report.Observing || idle(report)), nil
}

func backedUp(report status.Report) (bool, error) {
	if report.Backups == nil {
		return false, errors.New("backups were turned off meanwhile")
	}
	return report.Live && !report.Backups.Asked, nil
}

func destroyed(report status.Report) (bool, error) {
	if report.Phase != fsm.Destroyed || report.Observing || len(report.Running)+len(report.Waiting)+len(report.Blocked) > 0 {
		return false, nil
	}
	if len(report.Machines()) > 0 {
		return false, fmt.Errorf("the cluster may still be running on %s, which could not be reached; a running daemon cleans each as it returns, or run reckon destroy again",
			strings.Join(hostNames(report), ", "))
	}
	return true, nil
}

func released(report status.Report) (bool, error) { return report.Phase == fsm.Released, nil }

func drained(hosts []fsm.HostID) goal {
	return func(report status.Report) (bool, error) {
		done := report.Live && !report.Observing
		for _, machine := range report.Machines() {
			if !slices.Contains(hosts, machine.Host()) || machine.CleanupOwed {
				continue
			}
			if machine.Maintenance == fsm.InService {
				return false, fmt.Errorf("%s was uncordoned meanwhile", machine.Name)
			}
			done = done && machine.Maintenance == fsm.Drained
		}
		return done, nil
	}
}

func rebooted(hosts []fsm.HostID) goal {
	return func(report status.Report) (bool, error) {
		return idle(report) && !slices.ContainsFunc(report.Machines(), func(machine status.Machine) bool {
			return machine.Rebooting && slices.Contains(hosts, machine.Host())
		}), nil
	}
}

// restored is reached when all that is left to do waits for the hosts that are off.
func restored(snapshot fsm.Digest, off []string) goal {
	return func(report status.Report) (bool, error) {
		if _, inProgress := report.Operation(status.Restoring); inProgress || !idle(report) {
			return false, nil
		}
		if report.Etcd.RestoredFrom != snapshot {
			return false, errors.New("the restore was cancelled, or replaced by another")
		}
		return len(off) > 0 && report.Etcd.HasQuorum && (report.Kubernetes == nil || report.Kubernetes.APIServers > 0) || report.Converged || report.Scheduled && len(report.Blocked) == 0, nil
	}
}

func rotated(name status.OperationName) goal {
	return func(report status.Report) (bool, error) {
		if rotation, inProgress := report.Operation(name); inProgress {
			return rotation.Held && converged(report), nil
		}
		return idle(report), nil
	}
}
