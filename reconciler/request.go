package reconciler

import (
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
)

// Op is what a request asks for.
type Op string

// The operations. The empty one changes nothing.
const (
	OpSubmit         Op = "submit"
	OpReject         Op = "reject"
	OpApprove        Op = "approve"
	OpPause          Op = "pause"
	OpResume         Op = "resume"
	OpRetry          Op = "retry"
	OpTrust          Op = "trust"
	OpDrain          Op = "drain"
	OpUncordon       Op = "uncordon"
	OpDestroy        Op = "destroy"
	OpRelease        Op = "release"
	OpIssue          Op = "issue"
	OpBackup         Op = "backup"
	OpOpened         Op = "backup-opened"
	OpRestore        Op = "restore"
	OpCancelRestore  Op = "cancel-restore"
	OpRecover        Op = "recover"
	OpCancelRecovery Op = "cancel-recovery"
	OpRotate         Op = "rotate-ca"
	OpRotateKey      Op = "rotate-key"
	OpReboot         Op = "reboot"
	OpRun            Op = "run"
	OpCancelRun      Op = "cancel-run"
	OpResolve        Op = "resolve"
)

// Request is something that an operator, or the watcher of a file, asks of a cluster.
type Request struct {
	Op Op     `json:"op,omitempty"`
	By string `json:"by,omitempty"`
	// Message is the reason that they gave. A file has its own.
	Message string `json:"message,omitempty"`
	// Observe asks for an observation of every host now.
	Observe bool `json:"look,omitempty"`

	// File is what OpSubmit offers, or OpReject reports as invalid.
	File *File `json:"file,omitempty"`
	// Adoption has OpSubmit take over the running cluster that the file describes.
	Adoption *admit.Adoption `json:"adoption,omitempty"`
	// Revision is what OpApprove releases. For the one in force, Only may name what is meant.
	Revision int         `json:"revision,omitempty"`
	Only     admit.Scope `json:"only,omitempty"`
	// Nodes is who OpTrust, OpDrain, OpUncordon, OpReboot and OpRun are about.
	Nodes admit.Selector `json:"nodes,omitzero"`
	// Tags picks the tasks of OpRun.
	Tags admit.Tags `json:"tags,omitzero"`
	// Now lets the work of the request start outside the windows. Drain and Reboot are for OpRun.
	fsm.RunOptions
	// Force lets OpDrain override disruption budgets and bare pods, OpRun run before-install
	// tasks on hosts that serve, OpRotateKey retire a key on which tokens still depend, and OpRelease leave work unfinished.
	Force bool `json:"force,omitempty"`
	// Fingerprint is the host key that OpTrust accepts. Empty means the one on offer.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Certificate is what OpIssue records.
	Certificate *events.Certificate `json:"certificate,omitempty"`
	// Backup is what OpOpened records.
	Backup *events.Backup `json:"backup,omitempty"`
	// Snapshot is what OpRestore restores, and Off names the hosts that the operator vouches to be powered off.
	Snapshot *admit.Snapshot `json:"snapshot,omitempty"`
	Off      []string        `json:"off,omitempty"`
	// Recovery is what OpRecover brings back.
	Recovery *fsm.Recovery `json:"recovery,omitempty"`
	// Keep names a member on the side that OpResolve keeps, and GiveUp are those that the operator was told it would give up.
	Keep   string       `json:"keep,omitempty"`
	GiveUp []fsm.HostID `json:"giveUp,omitempty"`
	// CA is what OpRotate replaces, and Key what OpRotateKey does. KeepOld stops either while the old one is still trusted.
	CA      fsm.CA  `json:"ca,omitempty"`
	Key     fsm.Key `json:"key,omitempty"`
	KeepOld bool    `json:"keepOld,omitempty"`
}

// Reply is what came of a request.
type Reply struct {
	// Refusal says why a file was not taken. Nothing has changed then.
	Refusal string `json:"refusal,omitempty"`
	// Held is set if the file awaits approval.
	Held *events.Revision `json:"held,omitempty"`
	// Hosts is who the request turned out to be about.
	Hosts []fsm.HostID `json:"hosts,omitempty"`
	// Sequence is the event that records an OpRun or an OpRecover.
	Sequence events.Sequence `json:"sequence,omitempty"`
	// Note tells a person what was done.
	Note string `json:"note,omitempty"`
}
