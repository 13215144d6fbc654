package events

import "time"

// These types decode the parts of an event's data that stay the same from
// release to release. The data holds more, which only reckon itself reads.
// The comment after each field is also its row in docs/events.md.

// Transition is the data of every member and node event.
type Transition struct {
	From   string `json:"from"`   // The state that it left.
	To     string `json:"to"`     // The state that it entered, which is the event's verb.
	Reason string `json:"reason"` // What reckon observed that caused the transition.
}

// Action is the data of every action event.
type Action struct {
	Action  string   `json:"action"`            // The step, such as "install" or "promote".
	Why     string   `json:"why,omitempty"`     // On action.started, why the action is needed.
	Started Sequence `json:"started,omitempty"` // On an outcome, the sequence of its action.started.
	Seconds float64  `json:"seconds,omitempty"` // On an outcome, how long the action was open.
	Error   string   `json:"error,omitempty"`   // On action.failed, what went wrong.
	Output  string   `json:"output,omitempty"`  // On action.failed, the end of what the host printed.

	Discarded string `json:"discarded,omitempty"` // On action.succeeded of "evict", the pods whose emptyDir volumes are lost, or that no controller recreates.

	Transfer Transfer `json:"transfer,omitzero"` // On action.succeeded, how programs and images reached the host, if any did.
}

// Transfer says how an action's programs and images reached its host.
type Transfer struct {
	Downloaded int64  `json:"downloaded,omitempty"` // The size in bytes of those that the host downloaded for itself.
	Sent       int64  `json:"sent,omitempty"`       // The size of those that reckon sent over SSH.
	OverSSH    int64  `json:"overSSH,omitempty"`    // How many bytes it took to send them, which is fewer if they were compressed.
	Fallback   string `json:"fallback,omitempty"`   // Why the host could not download them, if it was meant to.
}

// Revision is the data of every revision event.
type Revision struct {
	Number     int    `json:"number,omitempty"`     // The revision's number, from 1. A rejected file has none.
	Source     string `json:"source"`               // The path of the file.
	By         string `json:"by"`                   // Who submitted it, as user@machine.
	Message    string `json:"message,omitempty"`    // The reason that they gave, or that whoever approved it gave.
	Reason     string `json:"reason,omitempty"`     // Why it was held or rejected, or why it was accepted anyway.
	ApprovedBy string `json:"approvedBy,omitempty"` // Who approved it, if it needed that.
}

// Request is in the data of every event that records an operator's command.
type Request struct {
	By      string `json:"by"`                // Who ran the command, as user@machine.
	Message string `json:"message,omitempty"` // The reason that they gave.
}

// Block is the data of the blocked and unblocked events of a host or a cluster, and of host.unreachable.
type Block struct {
	Reason  string `json:"reason"`            // A fixed word, such as "HostKeyChanged".
	Message string `json:"message,omitempty"` // What the problem is. An unblocked event has none.
	Fix     string `json:"fix,omitempty"`     // What to do about it. An unblocked event has none.
}

// Certificate is the data of certificate.issued.
type Certificate struct {
	By       string    `json:"by"`       // Who was given it, as user@machine.
	For      string    `json:"for"`      // Either "etcd" or "kubernetes".
	Serial   string    `json:"serial"`   // Its serial number, in hex.
	NotAfter time.Time `json:"notAfter"` // When it expires.

	User   string   `json:"user,omitempty"`   // The user that it stands for, unless it is an administrator's.
	Groups []string `json:"groups,omitempty"` // That user's groups.
}

// Rotation is the data of certificate.rotating and certificate.rotated.
type Rotation struct {
	CA string `json:"ca"`           // Either "etcd" or "kubernetes".
	By string `json:"by,omitempty"` // On certificate.rotating, who asked for it.
}

// KeyRotation is the data of key.rotating and key.rotated.
type KeyRotation struct {
	Key      string   `json:"key"`                // Either "service-account" or "secrets".
	By       string   `json:"by,omitempty"`       // On key.rotating, who asked for it.
	Reissued []string `json:"reissued,omitempty"` // On key.rotated, the Secrets whose long-lived token has been replaced, as NAMESPACE/NAME.
}

// Backup is the data of the events about one backup.
type Backup struct {
	By    string `json:"by,omitempty"`    // On backup.requested, who asked for it; on backup.opened, who opened it.
	Error string `json:"error,omitempty"` // On backup.failed, what went wrong.

	ID           string    `json:"id,omitempty"`           // The id to give to a restore. It is on backup.opened and, like the fields below, on backup.succeeded.
	To           string    `json:"to,omitempty"`           // The folder or s3:// URL that holds it.
	Taken        time.Time `json:"taken,omitzero"`         // When it was taken.
	Bytes        int64     `json:"bytes,omitempty"`        // Its size.
	EtcdRevision int64     `json:"etcdRevision,omitempty"` // The revision of its snapshot.
	Recipients   []string  `json:"recipients,omitempty"`   // The keys that open it in addition to the key file; on backup.opened, the key that was used.
	Chain        string    `json:"chain,omitempty"`        // The chain that records the writes after it.
	Early        bool      `json:"early,omitempty"`        // Whether it was taken for its chain's sake, and so does not count toward keep.
}

// Chain is the data of the events about the recording of etcd's writes.
type Chain struct {
	Chain  string `json:"chain"`            // The chain's id.
	Reason string `json:"reason,omitempty"` // Why it broke or stalled, or why a backup is due.
}

// Recovery is the data of the events about a recovery.
type Recovery struct {
	By           string          `json:"by,omitempty"`        // Who asked for it.
	Namespace    string          `json:"namespace,omitempty"` // The namespace whose objects it brings back.
	Prefix       string          `json:"prefix,omitempty"`    // Without a namespace, the prefix of the keys that it brings back.
	Moment       time.Time       `json:"moment"`              // The moment that they come from.
	EtcdRevision int64           `json:"etcdRevision"`        // The revision at that moment.
	Overwrite    bool            `json:"overwrite,omitempty"` // Whether it replaces what exists.
	Totals       *RecoveryTotals `json:"totals,omitempty"`    // On cluster.recovered, what it did.
}

// RecoveryTotals counts the objects or keys of a recovery's last try.
type RecoveryTotals struct {
	Created     int      `json:"created"`         // Those that were missing.
	Overwritten int      `json:"overwritten"`     // Those that existed, and were replaced.
	Kept        int      `json:"kept"`            // Those that existed, and were left as they are.
	Failed      int      `json:"failed"`          // Those that could not be brought back.
	Notes       []string `json:"notes,omitempty"` // Why, and what came back otherwise than it was. Only the first 50 are here.
}

// Task is the data of the events about one attempt to run a task.
type Task struct {
	Name     string      `json:"name"`               // The task's name in the file.
	At       string      `json:"at"`                 // The point at which it ran, which is "manual" in a run.
	Run      Sequence    `json:"run,omitempty"`      // In a run, the sequence of its task.requested.
	Outcome  TaskOutcome `json:"outcome"`            // The event's verb.
	Reason   string      `json:"reason,omitempty"`   // Why it did not succeed.
	Retrying bool        `json:"retrying,omitempty"` // Whether another attempt follows.
	ExitCode int         `json:"exitCode"`           // Its exit status.
	Output   string      `json:"output,omitempty"`   // The end of what it printed, with secrets masked.
	Register string      `json:"register,omitempty"` // The name of its result, if it has one.
	Stdout   string      `json:"stdout,omitempty"`   // If it has one, the end of its standard output.
}

// TaskOutcome is the verb of a task's event.
type TaskOutcome string

// The outcomes.
const (
	OutcomeSucceeded TaskOutcome = "succeeded"
	OutcomeSkipped   TaskOutcome = "skipped"
	OutcomeIgnored   TaskOutcome = "ignored"
	OutcomeFailed    TaskOutcome = "failed"
)

// TaskTotals is the data of task.finished, and counts each task once on each host.
type TaskTotals struct {
	Succeeded int `json:"succeeded"` // How many succeeded.
	Skipped   int `json:"skipped"`   // How many did not need to run.
	Ignored   int `json:"ignored"`   // How many failed under ignoreErrors.
	Failed    int `json:"failed"`    // How many failed, or could not be tried.
}

// Addon is the data of the events about one addon.
type Addon struct {
	Name   string `json:"name"`             // The addon's name in the file.
	Reason string `json:"reason,omitempty"` // Why it was applied or pruned, or how it has drifted.
}
