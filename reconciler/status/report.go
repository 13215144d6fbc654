// Package status turns a cluster's state into a [Report], which reckon status,
// the API, the page and the metrics all show.
//
// The package does no I/O and reads no clock. [New] must run on the goroutine
// that owns the state. The report that it returns may be read from any.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/render"
)

// reason is the fixed word of a block that the report adds to the planner's. Operators alert on these, so none is ever renamed.
type reason string

const (
	reasonApprovalNeeded reason = "ApprovalNeeded"
	reasonFileRejected   reason = "FileRejected"
	reasonInternalError  reason = "InternalError"
)

// Report describes a cluster at one moment. It shares nothing that changes with
// the state, and its JSON form is what `reckon status -o json` prints.
type Report struct {
	Cluster   string `json:"cluster"`
	Revision  int    `json:"revision"`
	Converged bool   `json:"converged"`
	// Digest is that of the spec in force.
	Digest fsm.Digest `json:"digest,omitempty"`
	// Sequence is that of the last event.
	Sequence uint64    `json:"sequence"`
	Phase    fsm.Phase `json:"phase"`
	Paused   bool      `json:"paused"`
	// Live says that the report comes from a running loop, not from the log alone.
	Live bool `json:"live"`
	// Leader is the machine and state folder of the process that runs that loop, where several share an outside NATS.
	Leader string `json:"leader,omitempty"`
	// Observing says that the loop has yet to confirm what the log says of some host.
	Observing bool `json:"looking"`
	// Trouble says why a running loop cannot write its log, and so does nothing.
	Trouble string `json:"trouble,omitempty"`
	// Stuck says that nothing can proceed until a block is fixed.
	Stuck bool `json:"stuck"`
	// Scheduled says that all that is left to do waits for a window, or for the canaries' time.
	Scheduled bool `json:"scheduled,omitempty"`
	// Window is nil without policy.windows. Canaries names the hosts of policy.canary.
	Window   *Window  `json:"window,omitempty"`
	Canaries []string `json:"canaries,omitempty"`
	// Notifications is set by the daemon that delivers them.
	Notifications []Notification `json:"notifications,omitempty"`

	Held     *events.Revision `json:"held,omitempty"`
	Rejected *events.Revision `json:"rejected,omitempty"`

	Etcd Etcd `json:"etcd"`
	// Kubernetes is nil for an etcd cluster alone.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// Backups is nil if they are off.
	Backups *Backups `json:"backups,omitempty"`
	// Recovered is the last recovery, once that has ended.
	Recovered *Recovered `json:"recovered,omitempty"`
	// RenewBefore is how long before its end a certificate is renewed.
	RenewBefore config.Duration `json:"renewBefore,omitzero"`
	// Operations are those that an operator has asked for, and that have yet to end.
	Operations []Operation `json:"operations"`
	Members    []Member    `json:"members"`
	Nodes      []Node      `json:"nodes"`
	Addons     []Addon     `json:"addons,omitempty"`
	Running    []Action    `json:"running"`
	Waiting    []Wait      `json:"waiting"`
	Blocked    []Block     `json:"blocked"`
	// Offers are new defaults that the cluster converges without, until an operator approves them.
	Offers []plan.Offer `json:"offers,omitempty"`
}

// Etcd describes the etcd cluster as a whole.
type Etcd struct {
	ClusterID fsm.ID `json:"clusterId,omitempty"`
	HasQuorum bool   `json:"hasQuorum"`
	Voters    int    `json:"voters"`
	// FailureTolerance is how many more voters can fail without the loss of quorum.
	FailureTolerance int `json:"failureTolerance"`
	// RestoredFrom is the SHA-256 of the snapshot of the last restore.
	RestoredFrom fsm.Digest `json:"restoredFrom,omitempty"`
	// Quota is the most bytes that a member's database may have.
	Quota int64 `json:"quotaBytes,omitempty"`
	// MetricsURLs is etcd's flag listen-metrics-urls, if the file sets it.
	MetricsURLs string `json:"metricsUrls,omitempty"`
	// CANotAfter is when the CA expires.
	CANotAfter time.Time `json:"caNotAfter,omitzero"`
	// External holds the endpoints of an etcd that reckon only watches, and Silent those that answer no control plane.
	External []string `json:"external,omitempty"`
	Silent   []string `json:"silent,omitempty"`
}

// Action describes an open action.
type Action struct {
	Name    string          `json:"name"`
	Address string          `json:"address,omitempty"`
	Action  fsm.Verb        `json:"action"`
	Why     string          `json:"why"`
	Since   time.Time       `json:"since"`
	Started events.Sequence `json:"started"`
	// Done and Total are bytes, for an action that transfers some.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
}

// Wait says what a host or the cluster waits for.
type Wait struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	For     string `json:"for"`
	// Until is set if it waits for a window, or for the canaries' time.
	Until time.Time `json:"until,omitzero"`
}

// Block describes a block of a host or the cluster.
type Block struct {
	Name    string `json:"name"`
	Address string `json:"address,omitempty"`
	events.Block
}

// New describes a state and the decision that was made on it.
func New(s *fsm.State, decision plan.Plan) Report {
	report := Report{
		Cluster: s.Cluster, Sequence: uint64(s.Sequence), Phase: s.Phase, Paused: s.Paused, Stuck: decision.Stuck(s),
		Etcd:    Etcd{ClusterID: s.Etcd.Cluster, Voters: s.Etcd.Voters(), RestoredFrom: s.Etcd.RestoredFrom},
		Members: []Member{}, Nodes: []Node{}, Running: []Action{}, Waiting: []Wait{},
		Blocked: Blocks(s.Cluster, s.Blocks), Offers: plan.Offers(s),
	}
	if s.Revision != nil {
		report.Revision, report.Digest = s.Revision.Number, s.Revision.Digest
		report.Converged = s.Converged == s.Revision.Number
	}
	if s.Etcd.Authority != nil {
		report.Etcd.CANotAfter = s.Etcd.Authority.NotAfter
	}
	report.addRevisionBlocks(s)

	up := 0
	for _, h := range s.Hosts {
		if s.HasMember(h) {
			report.Members = append(report.Members, newMember(s, h))
		}
		if h.HasNode() {
			report.Nodes = append(report.Nodes, newNode(s, h))
		}
		report.Etcd.HasQuorum = report.Etcd.HasQuorum || s.Serving(h)
		if s.Live(h) && s.MemberHealthy(h) {
			up++
		}
	}
	report.Etcd.FailureTolerance = max(0, up-fsm.Quorum(report.Etcd.Voters))
	report.addKubernetes(s)
	report.addUpkeep(s)
	report.addAddons(s)
	report.addSchedule(s, decision)

	for _, open := range s.Open {
		report.Running = append(report.Running, Action{
			Name: cmp.Or(open.Host.Name, s.Cluster), Address: open.Host.Address,
			Action: open.Verb, Why: open.Why, Since: open.Since, Started: open.Sequence,
		})
	}
	for _, wait := range decision.Waits {
		report.Waiting = append(report.Waiting, Wait{Name: cmp.Or(wait.Host.Name, s.Cluster), Address: wait.Host.Address, For: wait.Why, Until: wait.Until})
	}
	return report
}

// Blocks describes blocks, the cluster's own first.
func Blocks(clusterName string, blocks []fsm.Block) []Block {
	sorted := slices.Clone(blocks)
	slices.SortStableFunc(sorted, func(a, b fsm.Block) int { return a.Host.Compare(b.Host) })
	reports := []Block{}
	for _, block := range sorted {
		reports = append(reports, Block{cmp.Or(block.Host.Name, clusterName), block.Host.Address, block.Block})
	}
	return reports
}

// addRevisionBlocks lists an edit that is not in force among the blocks, since
// it too needs an operator. The cluster may well have converged without it.
func (r *Report) addRevisionBlocks(s *fsm.State) {
	notice := func(why reason, message, fix string) {
		r.Blocked = slices.Insert(r.Blocked, 0, Block{Name: s.Cluster, Block: events.Block{Reason: string(why), Message: message, Fix: fix}})
	}
	if s.Held != nil {
		r.Held = new(s.Held.Revision)
		notice(reasonApprovalNeeded, fmt.Sprintf("revision %d is held, because %s", r.Held.Number, r.Held.Reason),
			fmt.Sprintf("reckon approve %d", r.Held.Number))
	}
	if s.Rejected != nil {
		r.Rejected = new(s.Rejected.Revision)
		notice(reasonFileRejected, r.Rejected.Reason, "correct "+r.Rejected.Source)
	}
}

// AfterPanic returns the last report of a loop that a bug has since stopped. The block
// is in no log, since writing the log may be what fails.
func (r Report) AfterPanic(message string) Report {
	earlier := slices.DeleteFunc(slices.Clone(r.Blocked), func(block Block) bool { return reason(block.Reason) == reasonInternalError })
	r.Blocked = slices.Insert(earlier, 0, Block{Name: r.Cluster, Block: events.Block{
		Reason: string(reasonInternalError), Message: message,
		Fix: "report it with the stack from reckon's own log, and revert the last edit if that set it off; to try again now: reckon retry",
	}})
	r.Trouble, r.Stuck, r.Converged, r.Observing = message, true, false, false
	r.Running, r.Waiting = []Action{}, []Wait{}
	return r
}

// Addon describes an addon of the file.
type Addon struct {
	Name  string         `json:"name"`
	State fsm.AddonState `json:"state"`
	// Message says why it is not ready, or which of its fields differ from the file and are left so.
	Message string `json:"message,omitempty"`
}

func (r *Report) addAddons(s *fsm.State) {
	if s.Revision == nil || s.Phase != fsm.Kept {
		return
	}
	for _, addon := range s.Spec().Addons {
		state, message := s.AddonState(addon, render.AddonContent(s.Spec(), addon))
		if state == fsm.AddonReady {
			message = strings.Join(s.Kubernetes.System.Addons[addon.Name].Remarks, "; ")
		}
		r.Addons = append(r.Addons, Addon{addon.Name, state, message})
	}
}
