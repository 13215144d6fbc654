package metrics

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// gauges holds each that [gauge] has described.
var gauges []*prometheus.Desc

func gauge(name, help string, labels ...string) *prometheus.Desc {
	desc := prometheus.NewDesc(name, help, append([]string{"cluster"}, labels...), nil)
	gauges = append(gauges, desc)
	return desc
}

var (
	converged     = gauge("reckon_cluster_converged", "1 if the hosts match the revision in force.")
	scheduled     = gauge("reckon_cluster_scheduled", "1 if the remaining work only waits for a window, or for the canaries' time.")
	paused        = gauge("reckon_cluster_paused", "1 if an operator has paused all acting.")
	leader        = gauge("reckon_leader", "1 if this daemon manages the cluster and can write its log.")
	revision      = gauge("reckon_revision", "The number of the revision in force.")
	revisionValid = gauge("reckon_revision_valid", "0 if the watched file is rejected.")
	blocked       = gauge("reckon_blocked", "Blocks that need an operator.", "reason")
	hasQuorum     = gauge("reckon_etcd_has_quorum", "1 if a voter answered a linearizable read at its last observation.")
	tolerance     = gauge("reckon_etcd_failure_tolerance", "How many more voters can fail without the loss of quorum.")
	voters        = gauge("reckon_etcd_voters", "Voters by condition: serving, in maintenance, or down.", "condition")
	renewBefore   = gauge("reckon_certificate_renew_before_seconds", "How long before its end a certificate is renewed.")
	observed      = gauge("reckon_last_observation_timestamp_seconds", "When one of the hosts was last observed successfully.")
	memberState   = gauge("reckon_member_state", "1 for the member's current state, 0 for the others.", "member", "state")
	nodeState     = gauge("reckon_node_state", "1 for the node's current state, 0 for the others.", "node", "state")
	apiServers    = gauge("reckon_kubernetes_api_servers", "How many API servers were ready at their last observation.")
	dnsReady      = gauge("reckon_kubernetes_dns_ready", "1 if a pod of CoreDNS is available.")
	dbSize        = gauge("reckon_etcd_db_size_bytes", "The size of the member's database file.", "member")
	dbInUse       = gauge("reckon_etcd_db_in_use_bytes", "How much of that file is in use.", "member")
	quota         = gauge("reckon_etcd_quota_bytes", "The size of a database at which etcd refuses writes.")
	backupSuccess = gauge("reckon_backup_last_success_timestamp_seconds", "When the last good backup was taken, or 0 before the first.")
	recoverable   = gauge("reckon_backup_recoverable_timestamp_seconds", "The latest moment that a restore can reach, or 0 before the first backup.")
	continuous    = gauge("reckon_backup_continuous", "1 if every write between backups is to be recorded.")
	backupPeriod  = gauge("reckon_backup_period_seconds", "How often a backup is due.")
	backupSize    = gauge("reckon_backup_size_bytes", "The size of the last good backup.")
	backupLocal   = gauge("reckon_backup_local", "1 if the last good backup lies on the filesystem of the state folder.")
	backupOpened  = gauge("reckon_backup_opened", "1 if a key that opens the last good backup has been seen to open one without the key file.")
	addonReady    = gauge("reckon_addon_ready", "1 if the addon is applied as the file says and rolled out, and its readiness checks pass.", "addon")
	operation     = gauge("reckon_operation", "1 for each operation that an operator has asked for, until it ends.", "operation")
	reachable     = gauge("reckon_host_reachable", "1 if the last observation of the host succeeded.", "node")
	maintenance   = gauge("reckon_host_maintenance", "1 if the host is drained, or has just been told to reboot.", "node")
	undelivered   = gauge("reckon_notification_waiting_since_timestamp_seconds", "The time of the oldest event that the receiver has yet to take, or 0 if it has them all.", "receiver")
	expiry        = gauge("reckon_certificate_expiry_timestamp_seconds", "When a certificate on the host expires.", "node", "certificate")
)

type emit func(desc *prometheus.Desc, value float64, labels ...string)

func collectCluster(emit emit, report status.Report) {
	emit(leader, boolValue(report.Live && report.Trouble == ""))
	// A loop that panics as it reads its log never gets to be live.
	if report.Trouble != "" || report.Live && !report.Phase.Ended() {
		collectBlocks(emit, report)
	}
	if report.Live {
		for _, receiver := range report.Notifications {
			emit(undelivered, float64(max(0, receiver.WaitingSince.Unix())), receiver.Name)
		}
	}
	// A destroyed or released cluster is not one that has failed.
	if !report.Live || report.Phase.Ended() {
		return
	}
	emit(converged, boolValue(report.Converged))
	emit(scheduled, boolValue(report.Scheduled))
	emit(paused, boolValue(report.Paused))
	emit(revision, float64(report.Revision))
	emit(revisionValid, boolValue(report.Rejected == nil))
	if report.Phase != fsm.Destroying && report.Phase != fsm.Releasing {
		collectQuorum(emit, report)
	}

	collectUpkeep(emit, report)
	if kubernetes := report.Kubernetes; kubernetes != nil {
		emit(apiServers, float64(kubernetes.APIServers))
		emit(dnsReady, boolValue(kubernetes.DNSReady))
	}
	for _, member := range current(report.Members, func(m status.Member) status.Machine { return m.Machine }) {
		collectMachine(emit, memberState, member.Machine, "etcd-", report.Etcd.CANotAfter)
		if member.DBSize > 0 {
			emit(dbSize, float64(member.DBSize), member.Name)
			emit(dbInUse, float64(member.DBInUse), member.Name)
		}
	}
	for _, node := range current(report.Nodes, func(n status.Node) status.Machine { return n.Machine }) {
		var caNotAfter time.Time
		if report.Kubernetes != nil {
			caNotAfter = report.Kubernetes.CANotAfter
		}
		collectMachine(emit, nodeState, node.Machine, "kubernetes-", caNotAfter)
	}
	for _, host := range hosts(report) {
		emit(reachable, boolValue(host.Reachable), host.Name)
		emit(maintenance, boolValue(host.InMaintenance()), host.Name)
	}
	var last time.Time
	for _, machine := range report.Machines() {
		if machine.Observed.After(last) {
			last = machine.Observed
		}
	}
	if !last.IsZero() {
		emit(observed, float64(last.UnixMilli())/1000)
	}
}

func collectBlocks(emit emit, report status.Report) {
	blocks := map[string]float64{}
	for _, block := range report.Blocked {
		blocks[block.Reason]++
	}
	for reason, count := range blocks {
		emit(blocked, count, reason)
	}
}

func collectQuorum(emit emit, report status.Report) {
	emit(hasQuorum, boolValue(report.Etcd.HasQuorum))
	if len(report.Etcd.External) > 0 {
		return
	}
	emit(tolerance, float64(report.Etcd.FailureTolerance))
	var serving, inMaintenance float64
	for _, member := range report.Members {
		switch {
		case !member.Voter:
		case member.Serving && member.Maintenance != fsm.Drained:
			serving++
		case member.InMaintenance():
			inMaintenance++
		}
	}
	emit(voters, serving, "serving")
	emit(voters, inMaintenance, "maintenance")
	// This takes in a voter that someone else has added, which has no report.
	emit(voters, max(0, float64(report.Etcd.Voters)-serving-inMaintenance), "down")
}

func collectUpkeep(emit emit, report status.Report) {
	if report.RenewBefore.Duration > 0 {
		emit(renewBefore, report.RenewBefore.Seconds())
	}
	for _, underWay := range report.Operations {
		emit(operation, 1, string(underWay.Name))
	}
	if report.Etcd.Quota > 0 {
		emit(quota, float64(report.Etcd.Quota))
	}
	for _, addon := range report.Addons {
		emit(addonReady, boolValue(addon.State == fsm.AddonReady), addon.Name)
	}
	backups := report.Backups
	if backups == nil {
		return
	}
	emit(backupPeriod, backups.Every.Seconds())
	emit(continuous, boolValue(backups.Continuous))
	emit(recoverable, float64(max(0, backups.Recoverable().UnixMilli()))/1000)
	if backups.Last == nil {
		emit(backupSuccess, 0)
		return
	}
	emit(backupSuccess, float64(backups.Last.Taken.Unix()))
	emit(backupSize, float64(backups.Last.Bytes))
	emit(backupLocal, boolValue(backups.Last.Local))
	emit(backupOpened, boolValue(backups.Opened))
}

func hosts(report status.Report) []status.Machine {
	if !report.Live {
		return nil
	}
	return current(report.Machines(), func(m status.Machine) status.Machine { return m })
}

// current returns one report for each name that has not left. While a name
// moves to a new host, its series are those of the new one.
func current[T any](reports []T, machine func(T) status.Machine) []T {
	reports = slices.DeleteFunc(slices.Clone(reports), func(report T) bool { return !machine(report).Wanted && machine(report).State == fsm.Absent })
	slices.SortStableFunc(reports, func(a, b T) int {
		return cmp.Or(cmp.Compare(machine(a).Name, machine(b).Name), cmp.Compare(boolValue(machine(b).Wanted), boolValue(machine(a).Wanted)))
	})
	return slices.CompactFunc(reports, func(a, b T) bool { return machine(a).Name == machine(b).Name })
}

// collectMachine labels each certificate by its file's name, after the prefix.
func collectMachine(emit emit, states *prometheus.Desc, machine status.Machine, prefix string, caNotAfter time.Time) {
	for _, state := range fsm.MachineStates() {
		emit(states, boolValue(machine.State == state), machine.Name, string(state))
	}
	for leaf, notAfter := range machine.Certificates {
		emit(expiry, float64(notAfter.Unix()), machine.Name, prefix+strings.TrimSuffix(string(leaf), ".crt"))
	}
	if len(machine.Certificates) > 0 && !caNotAfter.IsZero() {
		emit(expiry, float64(caNotAfter.Unix()), machine.Name, prefix+"ca")
	}
}

func boolValue(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
