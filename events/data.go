package events

import "time"

// These types decode the parts of an event's data that stay the same from
// release to release. The data holds more, which only reckon itself reads.

// Transition is the data of every member and node event.
type Transition struct {
	From   string `json:"from"`
	To     string `json:"to"`
	Reason string `json:"reason"`
}

// Action is the data of every action event.
type Action struct {
	// Action names the step, such as "install" or "promote".
	Action string `json:"action"`
	// Why is set on action.started.
	Why string `json:"why,omitempty"`
	// Started is set on an outcome, to the sequence of its action.started.
	Started Sequence `json:"started,omitempty"`
	// Seconds is set on an outcome, to how long the action was open.
	Seconds float64 `json:"seconds,omitempty"`
	// Error and Output, the end of what the host printed, are set on action.failed.
	Error  string `json:"error,omitempty"`
	Output string `json:"output,omitempty"`
}

// Revision is the data of every revision event.
type Revision struct {
	// Number is 0 for a rejected file.
	Number int `json:"number,omitempty"`
	// Source is the path of the file.
	Source string `json:"source"`
	// By is the user and machine that submitted it.
	By string `json:"by"`
	// Message is what they gave as their reason.
	Message string `json:"message,omitempty"`
	// Reason says why the revision was held or rejected, or who approved it.
	Reason string `json:"reason,omitempty"`
}

// Block is the data of the blocked and unblocked events of a host or a cluster.
type Block struct {
	// Reason is a fixed word, such as "HostKeyChanged".
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Certificate is the data of certificate.issued.
type Certificate struct {
	By string `json:"by"`
	// For is "etcd" or "kubernetes".
	For      string    `json:"for"`
	Serial   string    `json:"serial"`
	NotAfter time.Time `json:"notAfter"`
}

// Rotation is the data of certificate.rotating and certificate.rotated.
type Rotation struct {
	// CA is "etcd" or "kubernetes".
	CA string `json:"ca"`
	// By is set on the first.
	By string `json:"by,omitempty"`
}

// Backup is the data of every backup event.
type Backup struct {
	// By is set on backup.requested, and Error on backup.failed. All else is set on backup.succeeded.
	By    string `json:"by,omitempty"`
	Error string `json:"error,omitempty"`

	ID string `json:"id,omitempty"`
	// To is the folder or s3:// URL that holds it.
	To    string    `json:"to,omitempty"`
	Taken time.Time `json:"taken,omitzero"`
	// Bytes is its size, and EtcdRevision that of its snapshot.
	Bytes        int64 `json:"bytes,omitempty"`
	EtcdRevision int64 `json:"etcdRevision,omitempty"`
}

// Task is the data of the events about a try at a task.
type Task struct {
	Name string `json:"name"`
	// At is the point at which it ran, which is "manual" in a run. Run is then the sequence of task.requested.
	At      string      `json:"at"`
	Run     Sequence    `json:"run,omitempty"`
	Outcome TaskOutcome `json:"outcome"`
	// Reason says why it did not succeed, and Retrying that another try follows.
	Reason   string `json:"reason,omitempty"`
	Retrying bool   `json:"retrying,omitempty"`
	ExitCode int    `json:"exitCode"`
	// Output is the end of what it printed, with secrets masked.
	Output string `json:"output,omitempty"`
	// Register is the name of its result, if it has one, and Stdout is then the end of its standard output.
	Register string `json:"register,omitempty"`
	Stdout   string `json:"stdout,omitempty"`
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

// TaskTotals counts the outcomes of a run.
type TaskTotals struct {
	Succeeded int `json:"succeeded"`
	Skipped   int `json:"skipped"`
	Ignored   int `json:"ignored"`
	Failed    int `json:"failed"`
}

// Addon is the data of the events about an addon.
type Addon struct {
	Name   string `json:"name"`
	Reason string `json:"reason,omitempty"`
}
