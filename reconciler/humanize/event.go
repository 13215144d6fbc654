package humanize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// details are the fields of any event's data that its description uses.
type details struct {
	From, To, Reason, Message, Fix    string
	Action, Why, Error, Discarded     string
	Transfer                          events.Transfer
	Seconds                           float64
	Via                               fsm.HostID
	Number                            int
	By, For, Source, HostKey, Serial  string
	CA, Key, ID, Snapshot, User       string
	Bytes                             int64
	Name, Output                      string
	Changes, Tasks, Objects, Reissued []string
	events.TaskTotals
	Untried           []fsm.RunResult
	Members           []fsm.Peer
	Namespace, Prefix string
	Totals            events.RecoveryTotals
	Rolls             []fsm.Roll
	Window            bool
}

func (d details) recovered() string {
	return cmp.Or(Prefixed("namespace ", d.Namespace), "the keys under "+d.Prefix)
}

// RecoveryTotals says what a recovery did.
func RecoveryTotals(t events.RecoveryTotals) string {
	return fmt.Sprintf("%d created, %d overwritten, %d left as they are, %d failed", t.Created, t.Overwritten, t.Kept, t.Failed)
}

// NotRun reports whether a task counts as failed although its run has ended without trying it. Only the planner's reason says so.
func NotRun(result fsm.RunResult) bool {
	return result.Outcome == events.OutcomeFailed && strings.HasPrefix(result.Reason, "not run")
}

// RunTotals says what a run did. The results need hold only those that were not run.
func RunTotals(t events.TaskTotals, results []fsm.RunResult) string {
	text := fmt.Sprintf("%d succeeded, %d skipped, %d ignored, %d failed", t.Succeeded, t.Skipped, t.Ignored, t.Failed)
	notRun := 0
	for _, result := range results {
		if NotRun(result) {
			notRun++
		}
	}
	if notRun > 0 {
		text += fmt.Sprintf(" (%d of them not run)", notRun)
	}
	return text
}

// Event describes an event in a sentence. The level is Debug for a detail, and Warn for a problem.
func Event(event events.Event) (string, zerolog.Level) {
	var d details
	_ = json.Unmarshal(event.Data, &d) // what cannot be read is left out
	say := func(level zerolog.Level, format string, values ...any) (string, zerolog.Level) {
		return Printable(fmt.Sprintf(format, values...)), level
	}
	const debug, info, warn = zerolog.DebugLevel, zerolog.InfoLevel, zerolog.WarnLevel
	switch event.Type {
	case events.MemberCerts:
		return say(info, "has certs: %s", d.Reason)
	case events.MemberMember:
		return say(info, "is a member: %s", d.Reason)
	case events.MemberDegraded:
		return say(warn, "is %s: %s", d.To, d.Reason)
	case events.NodeCerts:
		return say(info, "node has certs: %s", d.Reason)
	case events.NodeMember:
		return say(info, "node has joined: %s", d.Reason)
	case events.NodeDegraded:
		return say(warn, "node is %s: %s", d.To, d.Reason)
	case events.NodeAbsent, events.NodeInstalled, events.NodeHealthy, events.NodeLeaving:
		return say(info, "node is %s: %s", d.To, d.Reason)
	case events.HostMoved:
		return say(info, "has moved from %s", d.From)
	case events.ClusterSystemObserved:
		return say(debug, "kube-system was read")
	case events.ActionStarted:
		return say(info, "%s%s: %s", d.Action, Prefixed(" via ", d.Via.Name), d.Why)
	case events.ActionSucceeded:
		if d.Discarded != "" {
			return say(warn, "%s: %s", d.Action, d.Discarded)
		}
		switch moved := d.Transfer; {
		case moved.Fallback != "":
			return say(warn, "%s: sent %s over SSH, since the host cannot download: %s; fix that, or set artifacts.hostsDownload to false", d.Action, Bytes(moved.OverSSH), moved.Fallback)
		case moved.Downloaded > 0:
			return say(info, "%s: the host downloaded %s for itself", d.Action, Bytes(moved.Downloaded))
		case moved.OverSSH < moved.Sent:
			return say(info, "%s: sent %s over SSH, compressed to %s for a slow link", d.Action, Bytes(moved.Sent), Bytes(moved.OverSSH))
		}
		return say(debug, "%s took %.2fs", d.Action, d.Seconds)
	case events.ActionFailed:
		return say(warn, "%s failed: %s", d.Action, d.Error)
	case events.HostObserved:
		return say(debug, "observed")
	case events.HostUnreachable:
		return say(warn, "unreachable: %s", d.Message)
	case events.HostDrifted:
		return say(warn, "drifted: %s", strings.Join(d.Changes, "; "))
	case events.HostBlocked, events.ClusterBlocked:
		return say(warn, "blocked: %s; %s", d.Message, d.Fix)
	case events.HostTrusted:
		return say(info, "trusted by %s%s", d.By, Prefixed(" with the host key ", d.HostKey))
	case events.RevisionAccepted:
		return say(info, "revision %d accepted from %s%s%s", d.Number, d.Source, Prefixed(": ", d.Message), Prefixed("; ", d.Reason))
	case events.RevisionHeld:
		return say(warn, "revision %d is held, because %s; to release it: reckon approve %d", d.Number, d.Reason, d.Number)
	case events.RevisionRejected:
		return say(warn, "the file is rejected: %s", d.Reason)
	case events.ClusterObserved:
		return say(debug, "etcd lists %s", Count(len(d.Members), "member"))
	case events.ClusterCreated, events.ClusterTakenOver:
		return say(debug, "%s%s", event.Type.Verb(), Prefixed(" by ", d.By))
	case events.ClusterConverged:
		return say(info, "converged on revision %d", event.Revision)
	case events.ClusterQuorumLost:
		return say(warn, "quorum lost: %s", d.Reason)
	case events.CertificateIssued:
		return say(info, "client certificate %s%s issued to %s%s", d.Serial, Prefixed(" for ", d.For), d.By, Prefixed(", as the user ", d.User))
	case events.CertificateRotating:
		return say(info, "%s asks for the CA of %s to be replaced", d.By, d.CA)
	case events.CertificateRotated:
		return say(info, "the CA of %s is replaced, and the old one's certificates are refused", d.CA)
	case events.KeyRotating:
		return say(info, "%s asks for the %s key to be replaced", d.By, d.Key)
	case events.KeyRotated:
		if len(d.Reissued) > 0 {
			return say(warn, "no API server has an old %s key; these Secrets have new tokens, which their users need: %s", d.Key, strings.Join(d.Reissued, ", "))
		}
		return say(info, "no API server has an old %s key", d.Key)
	case events.BackupRequested:
		return say(info, "%s asks for a backup", d.By)
	case events.BackupSucceeded:
		return say(info, "backup %s (%s) is in %s", d.ID, Bytes(d.Bytes), d.To)
	case events.BackupOpened:
		return say(info, "%s has opened backup %s without the key file", d.By, d.ID)
	case events.BackupFailed:
		// The action's own failure has said it.
		return say(debug, "backup failed: %s", d.Error)
	case events.BackupChainBegan:
		return say(info, "the writes after that backup can be recorded")
	case events.BackupChainBroke:
		return say(warn, "the recording of writes broke off: %s", d.Reason)
	case events.BackupChainStalled:
		return say(warn, "writes are not being recorded: %s", d.Reason)
	case events.BackupChainResumed:
		return say(info, "writes are being recorded again")
	case events.BackupDue:
		return say(info, "a backup is due early: %s", d.Reason)
	case events.ClusterRecovering:
		return say(warn, "%s asks for %s to be recovered", d.By, d.recovered())
	case events.ClusterRecovered:
		level := info
		if d.Totals.Failed > 0 {
			level = warn
		}
		return say(level, "recovered %s: %s", d.recovered(), RecoveryTotals(d.Totals))
	case events.ClusterRestoring:
		return say(warn, "%s asks for a restore of %s", d.By, d.Snapshot)
	case events.ClusterAdopting:
		return say(info, "%s asks for the running cluster to be adopted", d.By)
	case events.ClusterRestored:
		return say(info, "etcd is restored from %s", d.Snapshot)
	case events.TaskSucceeded, events.TaskSkipped:
		return say(info, "task %s %s%s", d.Name, event.Type.Verb(), Prefixed(": ", d.Reason))
	case events.TaskIgnored, events.TaskFailed:
		return say(warn, "task %s %s: %s%s", d.Name, event.Type.Verb(), d.Reason, Prefixed("\n", d.Output))
	case events.TaskRequested:
		return say(info, "%s asks for a run of %s", d.By, strings.Join(d.Tasks, ", "))
	case events.TaskCancelled:
		return say(info, "%s cancels the run", d.By)
	case events.TaskFinished:
		return say(info, "the run has ended: %s", RunTotals(d.TaskTotals, d.Untried))
	case events.AddonApplied, events.AddonReady, events.AddonPruned:
		return say(info, "addon %s is %s", d.Name, event.Type.Verb())
	case events.AddonDrifted:
		return say(warn, "addon %s has drifted: %s", d.Name, d.Reason)
	case events.AddonApproved:
		return say(warn, "%s gives up %s", d.By, strings.Join(d.Objects, ", "))
	case events.ClusterApproved:
		if len(d.Rolls) > 0 {
			return say(info, "%s lets the other hosts follow the canaries", d.By)
		} else if d.Window {
			return say(info, "%s lets the present work go on outside the windows", d.By)
		}
	case events.HostRebooting:
		return say(info, "is to reboot, at the request of %s", d.By)
	default:
	}
	if event.Type.Kind() == events.KindMember {
		return say(info, "is %s: %s", d.To, d.Reason)
	}
	return say(info, "%s%s%s", strings.ReplaceAll(event.Type.Verb(), "-", " "), Prefixed(" by ", d.By), Prefixed(": ", cmp.Or(d.Reason, d.Message)))
}
