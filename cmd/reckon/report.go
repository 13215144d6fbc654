package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// viewReport shows a cluster: a headline, a row for each host, and the blocks.
func viewReport(report status.Report) string {
	text := viewHeadline(report)
	if len(report.Members) > 0 {
		text += "\n" + viewMembers(report)
	}
	if len(report.Nodes) > 0 {
		text += "\n" + viewNodes(report)
	}
	if len(report.Addons) > 0 {
		text += "\n" + viewAddons(report.Addons)
	}
	return text + humanize.Prefixed("\n", viewBlocks(report.Blocked)) + viewOffers(report.Offers, report.Revision)
}

func viewHeadline(report status.Report) string {
	var condition string
	switch {
	case report.Trouble != "":
		condition = styleBad.Render("not acting: " + humanize.Printable(report.Trouble))
	case report.Phase != fsm.Kept:
		condition = styleWarn.Render(string(report.Phase))
	case report.Revision == 0:
		condition = "no revision yet"
	case report.Converged:
		condition = styleGood.Render("converged")
	case report.Stuck:
		condition = styleBad.Render("blocked")
	case report.Scheduled:
		condition = styleBusy.Render("scheduled for " + report.OnSchedule(report.Resumes()).Format(scheduleLayout))
	default:
		condition = styleBusy.Render("converging")
	}
	if report.Paused {
		condition += ", " + styleWarn.Render("paused")
	}
	text := fmt.Sprintf("%s  revision %d  %s%s\n", styleBold.Render(report.Cluster), report.Revision, condition,
		humanize.Prefixed("  ", activity(report, fsm.HostID{Name: report.Cluster})))
	if report.Leader != "" {
		text += "led by " + humanize.Printable(report.Leader) + "\n"
	}
	switch etcd := report.Etcd; {
	case len(etcd.Silent) > 0:
		text += styleBad.Render("the external etcd does not answer at "+strings.Join(etcd.Silent, ", ")) + "\n"
	case len(etcd.External) > 0:
		text += "the external etcd answers at its " + humanize.Count(len(etcd.External), "endpoint") + "\n"
	case etcd.ClusterID == 0:
	case etcd.HasQuorum:
		text += fmt.Sprintf("etcd has a quorum of its %s, and can lose %d more\n", humanize.Count(etcd.Voters, "voter"), etcd.FailureTolerance)
	default:
		text += styleBad.Render(fmt.Sprintf("etcd has no quorum among its %s, as far as reckon can see", humanize.Count(etcd.Voters, "voter"))) + "\n"
	}
	if kubernetes := report.Kubernetes; kubernetes != nil && kubernetes.APIServers > 0 {
		dns := "DNS is ready"
		if !kubernetes.DNSReady {
			dns = styleWarn.Render("DNS is not ready")
		}
		text += fmt.Sprintf("Kubernetes has %s ready, and %s\n", humanize.Count(kubernetes.APIServers, "API server"), dns)
	}
	if kubernetes := report.Kubernetes; kubernetes != nil && kubernetes.IgnoredPolicies != nil {
		text += styleWarn.Render("NetworkPolicy is not enforced, so these do nothing: "+humanize.Printable(kubernetes.IgnoredPolicies.String())) + "\n"
	}
	text += viewVirtualAddress(report.Kubernetes) + viewSchedule(report) + viewBackups(report.Backups) + viewNotifications(report.Notifications, time.Now())
	for _, operation := range report.Operations {
		line := string(operation.Name) + ": " + humanize.Printable(operation.Stage)
		if operation.Held {
			line += "; the old one stays until: reckon " + string(operation.Name)
		}
		text += styleWarn.Render(line) + "\n"
	}
	return text
}

const scheduleLayout = "Mon 2 Jan 15:04 MST"

func viewSchedule(report status.Report) (text string) {
	if window := report.Window; window != nil && !window.Changes.IsZero() {
		text = "the next window for planned work opens on "
		if window.Open {
			text = "a window for planned work is open until "
		}
		if text += report.OnSchedule(window.Changes).Format(scheduleLayout); window.Overridden && !window.Open {
			text += ", and an operator has let this revision's work go on without it"
		}
		text += "\n"
	}
	if len(report.Canaries) > 0 {
		text += "planned work goes first to " + humanize.List(report.Canaries) + "\n"
	}
	return text
}

func viewVirtualAddress(kubernetes *status.Kubernetes) string {
	if kubernetes == nil || !kubernetes.VirtualAddress.IsValid() {
		return ""
	}
	line := fmt.Sprintf("the virtual address %s is on %s", kubernetes.VirtualAddress, cmp.Or(strings.Join(kubernetes.Holders, " and "), "no control plane within reach"))
	if len(kubernetes.Holders) != 1 {
		line = styleWarn.Render(line)
	}
	return line + "\n"
}

func viewBackups(backups *status.Backups) string {
	if backups == nil || backups.Last == nil {
		return ""
	}
	last := backups.Last
	text := fmt.Sprintf("the last backup, of %s, is in %s\n", last.Taken.Local().Format("2006-01-02 15:04"), humanize.Printable(last.To))
	warn := func(format string, values ...any) {
		text += styleWarn.Render(humanize.Printable(fmt.Sprintf(format, values...))) + "\n"
	}
	if recording := backups.Recording; recording != nil && len(recording.Spans) > 0 {
		spans, gaps := recording.Spans, ""
		if len(spans) > 1 {
			gaps = ", except in " + humanize.Count(len(spans)-1, "gap") + " that reckon backup list shows"
		}
		text += fmt.Sprintf("any moment from %s to %s can be restored%s\n", spans[0].From.Add(time.Second-1).Local().Format(time.DateTime), backups.Recoverable().Local().Format(time.DateTime), gaps)
		if recording.Unproven != "" {
			warn("the recorded writes could not be checked against the last backup: %s", recording.Unproven)
		}
	}
	if backups.NotRecording != "" {
		warn("writes are not being recorded: %s", backups.NotRecording)
	}
	if last.Local {
		warn("backups are only on this machine's disk: point etcd.backup.to at another machine")
	}
	switch {
	case last.NoLoginKey != "":
		warn("only the key file opens backups, and not the SSH login key (%s): put a public key in etcd.backup.recipients", last.NoLoginKey)
	case len(last.Recipients) == 0:
		warn("only the key file opens the last backup: put a public key in etcd.backup.recipients")
	case !backups.Opened:
		warn("no backup has been opened without the key file: on another machine, run reckon backup verify -f FILE --backup-key KEY, with the key %s",
			cmp.Or(last.LoginKey, strings.Join(last.Recipients, " or ")))
	}
	for _, former := range last.Former {
		ids := former.Oldest
		if former.Backups > 1 {
			ids += " to " + former.Newest
		}
		warn("the former recipient %s still opens %s: %s", former.Name, humanize.Count(former.Backups, "backup"), ids)
	}
	if last.Unpruned != "" {
		warn("old backups cannot be removed: %s", last.Unpruned)
	}
	return text
}

var stateStyles = map[fsm.MachineState]lipgloss.Style{
	fsm.Absent: styleFaint, fsm.Certs: styleBusy, fsm.Installed: styleBusy, fsm.Member: styleBusy,
	fsm.Healthy: styleGood, fsm.Degraded: styleBad, fsm.Leaving: styleWarn,
}

func viewMembers(report status.Report) string {
	rows := [][]string{titles("MEMBER", "ADDRESS", "STATE", "ROLE", "ID", "VERSION")}
	for _, member := range report.Members {
		role, id := "-", "-"
		switch {
		case member.Leader:
			role = "leader"
		case member.Voter:
			role = "voter"
		case member.ID != 0:
			role = "learner"
		}
		if member.ID != 0 {
			id = member.ID.String()
		}
		// A host's activity is shown once: beside its node, unless its member is unhealthy.
		remark := remarks(report, member.Machine)
		if member.State == fsm.Healthy && slices.ContainsFunc(report.Nodes, func(node status.Node) bool { return node.Host() == member.Host() }) {
			remark = ""
		}
		rows = append(rows, []string{member.Name, member.Address, viewState(member.State), role, id, viewVersion(member.Version), remark})
	}
	return table(rows)
}

func viewNodes(report status.Report) string {
	rows := [][]string{titles("NODE", "ADDRESS", "STATE", "ROLES", "VERSION")}
	for _, node := range report.Nodes {
		roles := strings.Join(fsm.Strings(node.Roles), ",")
		rows = append(rows, []string{
			node.Name, node.Address, viewState(node.State), cmp.Or(roles, "-"), viewVersion(node.Version), remarks(report, node.Machine),
		})
	}
	return table(rows)
}

func viewAddons(addons []status.Addon) string {
	rows := [][]string{titles("ADDON", "STATE")}
	for _, addon := range addons {
		style := styleBusy
		if addon.State == fsm.AddonReady {
			style = styleGood
		}
		rows = append(rows, []string{addon.Name, style.Render(string(addon.State)), styleFaint.Render(humanize.Printable(addon.Message))})
	}
	return table(rows)
}

func titles(words ...string) []string {
	for i, word := range words {
		words[i] = styleFaint.Render(word)
	}
	return words
}

func viewState(state fsm.MachineState) string { return stateStyles[state].Render(string(state)) }

func viewVersion(version config.Version) string {
	if version.Major == 0 {
		return "-"
	}
	return version.String()
}

func remarks(report status.Report, machine status.Machine) string {
	var list []string
	if slices.ContainsFunc(report.Blocked, func(block status.Block) bool {
		return block.Name == machine.Name && block.Address == machine.Address
	}) {
		list = append(list, styleBad.Render("blocked"))
	}
	if machine.Maintenance != fsm.InService {
		list = append(list, styleWarn.Render(string(machine.Maintenance)))
	}
	if machine.Rebooting {
		list = append(list, styleWarn.Render("to reboot"))
	}
	if machine.CleanupOwed {
		list = append(list, styleWarn.Render("clean-up pending"))
	}
	if step := activity(report, machine.Host()); step != "" {
		list = append(list, step)
	}
	return strings.Join(list, ", ")
}

// activity says what a host, or the cluster, is doing or waiting for.
func activity(report status.Report, host fsm.HostID) string {
	for _, running := range report.Running {
		if running.Name == host.Name && running.Address == host.Address {
			return styleBusy.Render(string(running.Action)) + viewTransfer(running.Done, running.Total)
		}
	}
	for _, wait := range report.Waiting {
		if wait.Name == host.Name && wait.Address == host.Address {
			return styleFaint.Render("waits for " + wait.For)
		}
	}
	return ""
}

func viewTransfer(done, total int64) string {
	const mebibyte, width = 1 << 20, 10
	if total < mebibyte {
		return ""
	}
	filled := int(width * min(done, total) / total)
	return fmt.Sprintf(" %s%s %d/%d MiB", strings.Repeat("█", filled), strings.Repeat("░", width-filled), done/mebibyte, total/mebibyte)
}

func viewBlocks(blocks []status.Block) string {
	var text strings.Builder
	for _, block := range blocks {
		message := strings.ReplaceAll(humanize.Printable(block.Message), "\n", "\n    ")
		fmt.Fprintf(&text, "%s  %s  %s\n", styleBold.Render(block.Name), styleBad.Render(block.Reason), message)
		if block.Fix != "" {
			fmt.Fprintf(&text, "    fix: %s\n", humanize.Printable(block.Fix))
		}
	}
	return text.String()
}

func viewOffers(offers []plan.Offer, revision int) string {
	if len(offers) == 0 {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s\n", styleWarn.Render("This cluster runs without "+humanize.Count(len(offers), "new default")+":"))
	for _, offer := range offers {
		fmt.Fprintf(&text, "  %s  %s\n", styleBold.Render(string(offer.Name)), humanize.Printable(offer.Message))
	}
	fmt.Fprintf(&text, "To approve them all: reckon approve %d --only defaults. For some, give their names in place of that word. Add --dry-run to see the steps first.\n", revision)
	return text.String()
}
