package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// Backups describes the backups that the daemon collects.
type Backups struct {
	Every config.Duration `json:"every"`
	// Last is nil until one has succeeded.
	Last *fsm.BackupRecord `json:"last,omitempty"`
	// Asked says that an operator has requested one.
	Asked bool `json:"asked,omitempty"`
	// Opened says that a backup has been opened without the key file, by a key that opens the last one too.
	Opened bool `json:"opened"`
	// Continuous says that the daemon is to record every write between backups, and NotRecording why it does not just now.
	Continuous   bool   `json:"continuous"`
	NotRecording string `json:"notRecording,omitempty"`
	// Recording is set by the daemon, once it has listed the destination.
	Recording *Recording `json:"recording,omitempty"`
}

// Recording says what can be restored.
type Recording struct {
	// Spans are in order of time, with a gap between any two.
	Spans []Span `json:"spans"`
	// Unproven says why the writes between two backups could not be checked against the later one.
	Unproven string `json:"unproven,omitempty"`
}

// Span is a stretch of time in which every moment can be restored, and the revisions that can be.
type Span struct {
	From          time.Time `json:"from"`
	Until         time.Time `json:"until"`
	FirstRevision int64     `json:"firstRevision"`
	LastRevision  int64     `json:"lastRevision"`
}

// Recoverable returns the latest moment that a restore can reach, or the zero time before the first backup.
func (b *Backups) Recoverable() (latest time.Time) {
	if b.Last != nil {
		latest = b.Last.Taken
	}
	for _, span := range cmp.Or(b.Recording, new(Recording)).Spans {
		if span.Until.After(latest) {
			latest = span.Until
		}
	}
	return latest
}

func whyNotRecording(s *fsm.State) string {
	switch chain := s.Backups.Chain; {
	case !s.Spec().Etcd.Backup.Continuous() || s.Backups.Last == nil:
		return ""
	case s.Disputed():
		return "the members disagree on the data"
	case s.Recording() != "":
		return chain.Stalled
	case s.Paused:
		return cmp.Or(chain.Broken, "it must begin from a backup") + "; in a pause, only reckon backup now takes one"
	default:
		return cmp.Or(chain.Broken, "it must begin from a backup") + "; the next backup starts it again"
	}
}

// Recovered describes a recovery that has ended.
type Recovered struct {
	// Requested is the sequence of the event that asked for it.
	Requested events.Sequence `json:"requested"`
	events.Recovery
}

// OperationName names something that an operator can ask for, and that takes many steps.
type OperationName string

// The operations, besides those of [RotationOf] and [KeyRotationOf].
const (
	Adopting   OperationName = "adopt"
	Restoring  OperationName = "restore"
	Recovering OperationName = "recover"
	Rebooting  OperationName = "reboot"
	Running    OperationName = "run"
)

// RotationOf returns the operation that replaces a CA.
func RotationOf(ca fsm.CA) OperationName { return OperationName("rotate-ca " + ca) }

// Operation says how far an operation has come.
type Operation struct {
	Name  OperationName `json:"name"`
	Stage string        `json:"stage"`
	// Held says that it waits for an operator to continue it.
	Held bool `json:"held,omitempty"`
}

// Operation returns the one with the name, if it is under way.
func (r Report) Operation(name OperationName) (Operation, bool) {
	if i := slices.IndexFunc(r.Operations, func(operation Operation) bool { return operation.Name == name }); i >= 0 {
		return r.Operations[i], true
	}
	return Operation{}, false
}

var rotationStages = map[fsm.Verb]string{
	fsm.AppointCA:  "waiting to begin",
	fsm.HandOverCA: "stage 1 of 3, trusting both CAs",
	fsm.RetireCA:   "stage 2 of 3, using the new CA's certificates",
	fsm.ConfirmCA:  "stage 3 of 3, dropping the old CA",
}

func (r *Report) addUpkeep(s *fsm.State) {
	r.Operations = []Operation{}
	spec := s.Spec()
	if spec == nil || s.Phase != fsm.Kept {
		return
	}
	r.RenewBefore = spec.Certificates.RenewBefore
	if spec.Etcd.External == nil {
		r.Etcd.Quota, r.Etcd.MetricsURLs = render.Quota(spec.Etcd), spec.Etcd.Args["listen-metrics-urls"]
	}
	if backup := spec.Etcd.Backup; backup != nil {
		r.Backups = &Backups{Every: backup.Every, Last: s.Backups.Last, Asked: s.Backups.Asked != 0, Opened: s.Backups.Outlives()}
		r.Backups.Continuous, r.Backups.NotRecording = backup.Continuous(), whyNotRecording(s)
	}
	if s.Adopter != nil {
		r.Operations = append(r.Operations, Operation{Name: Adopting, Stage: "claiming the hosts"})
	}
	if restore := s.Restore; restore != nil {
		stage := "preparing " + restore.Snapshot + "; nothing has stopped"
		if restore.Committed {
			stage = "putting " + restore.Snapshot + " in use"
		}
		r.Operations = append(r.Operations, Operation{Name: Restoring, Stage: stage})
	}
	if recovery := s.Recovery; recovery != nil {
		r.Operations = append(r.Operations, Operation{Name: Recovering, Stage: "bringing back " + cmp.Or(recovery.Namespace, recovery.Prefix)})
	}
	if done := s.Recovered; done != nil {
		r.Recovered = &Recovered{done.Asked, done.Recovery}
	}
	for _, ca := range []fsm.CA{fsm.EtcdCA, fsm.KubernetesCA} {
		if _, rotation := s.AuthorityOf(ca); rotation != nil {
			stage := rotationStages[rotation.Next]
			if rotation.Abrupt {
				stage = "putting a new CA in the place of the expired one"
			}
			r.Operations = append(r.Operations, Operation{RotationOf(ca), stage, rotation.KeepOld && rotation.Next == fsm.RetireCA})
		}
	}
	r.addKeyRotations(s)
	if run := s.Run; run != nil && !run.Ended {
		r.Operations = append(r.Operations, Operation{Name: Running, Stage: strings.Join(run.Tasks, ", ")})
	}
	if left := fsm.Where(s.Hosts, func(h *fsm.Host) bool { return h.Reboot != nil && !h.Departing() }); len(left) > 0 {
		r.Operations = append(r.Operations, Operation{Name: Rebooting, Stage: "still to finish: " + fsm.Names(left)})
	}
}
