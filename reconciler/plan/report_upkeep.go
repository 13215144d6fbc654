package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// BackupReport describes the backups that the daemon collects.
type BackupReport struct {
	Every config.Duration `json:"every"`
	// Last is nil until one has succeeded.
	Last *fsm.BackupRecord `json:"last,omitempty"`
	// Asked says that an operator waits for one.
	Asked bool `json:"asked,omitempty"`
	// Opened says that a backup has been opened without the key file, by a key that opens the last one too.
	Opened bool `json:"opened"`
}

// Operation is something that an operator can ask for, and that takes many steps.
type Operation string

// The operations, besides those of [RotationOf].
const (
	Adopting  Operation = "adopt"
	Restoring Operation = "restore"
	Rebooting Operation = "reboot"
	Running   Operation = "run"
)

// RotationOf returns the operation that replaces a CA.
func RotationOf(ca fsm.CA) Operation { return Operation("rotate-ca " + ca) }

// OperationReport says how far an operation has come.
type OperationReport struct {
	Name  Operation `json:"name"`
	Stage string    `json:"stage"`
	// Held says that it goes no further unasked.
	Held bool `json:"held,omitempty"`
}

// Operation returns the one with the name, if it is under way.
func (r Report) Operation(name Operation) (OperationReport, bool) {
	if i := slices.IndexFunc(r.Operations, func(operation OperationReport) bool { return operation.Name == name }); i >= 0 {
		return r.Operations[i], true
	}
	return OperationReport{}, false
}

var rotationStages = map[fsm.Verb]string{
	fsm.AppointCA:  "waiting to begin",
	fsm.HandOverCA: "stage 1 of 3, trusting both CAs",
	fsm.RetireCA:   "stage 2 of 3, using the new CA's certificates",
	fsm.ConfirmCA:  "stage 3 of 3, dropping the old CA",
}

func (r *Report) addUpkeep(s *fsm.State) {
	r.Operations = []OperationReport{}
	spec := s.Spec()
	if spec == nil || s.Phase != fsm.Kept {
		return
	}
	r.RenewBefore = spec.Certificates.RenewBefore
	if spec.Etcd.External == nil {
		r.Etcd.Quota, r.Etcd.MetricsURLs = render.Quota(spec.Etcd), spec.Etcd.Args["listen-metrics-urls"]
	}
	if backup := spec.Etcd.Backup; backup != nil {
		r.Backups = &BackupReport{Every: backup.Every, Last: s.Backups.Last, Asked: s.Backups.Asked != 0, Opened: s.Backups.Outlives()}
	}
	if s.Adopter != nil {
		r.Operations = append(r.Operations, OperationReport{Name: Adopting, Stage: "claiming the hosts"})
	}
	if restore := s.Restore; restore != nil {
		stage := "preparing " + restore.Snapshot + "; nothing has stopped"
		if restore.Committed {
			stage = "putting " + restore.Snapshot + " in use"
		}
		r.Operations = append(r.Operations, OperationReport{Name: Restoring, Stage: stage})
	}
	for _, ca := range []fsm.CA{fsm.EtcdCA, fsm.KubernetesCA} {
		if _, rotation := s.AuthorityOf(ca); rotation != nil {
			stage := rotationStages[rotation.Next]
			if rotation.Abrupt {
				stage = "putting a new CA in the place of the expired one"
			}
			r.Operations = append(r.Operations, OperationReport{RotationOf(ca), stage, rotation.KeepOld && rotation.Next == fsm.RetireCA})
		}
	}
	if run := s.Run; run != nil && !run.Ended {
		r.Operations = append(r.Operations, OperationReport{Name: Running, Stage: strings.Join(run.Tasks, ", ")})
	}
	if left := filter(s.Hosts, func(h *fsm.Host) bool { return h.Reboot != nil && !h.Departing() }); len(left) > 0 {
		r.Operations = append(r.Operations, OperationReport{Name: Rebooting, Stage: "still to come back: " + names(left)})
	}
}

func (r *Report) addAddons(s *fsm.State) {
	if s.Revision == nil || s.Phase != fsm.Kept {
		return
	}
	for _, addon := range s.Spec().Addons {
		state, _, message := stateOf(s, addon)
		if state == AddonReady {
			message = strings.Join(s.Kubernetes.System.Addons[addon.Name].Remarks, "; ")
		}
		r.Addons = append(r.Addons, AddonReport{addon.Name, state, message})
	}
}

// AddonReport describes an addon of the file.
type AddonReport struct {
	Name  string     `json:"name"`
	State AddonState `json:"state"`
	// Message says why it is not ready, or which of its fields differ from the file and are left so.
	Message string `json:"message,omitempty"`
}
