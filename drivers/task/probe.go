package task

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/reckon/reckon/drivers/host"
)

//go:embed probe.sh
var probeScript string

// Ask adds to a probe's question the host's facts, the receipts of a cluster, and the checks of some tasks, which run side by side.
func Ask(question *host.Question, cluster string, checked []Task) {
	vars := host.Vars{
		"receipts": folder, "task_cluster": cluster, "launch": launchScript, "check_seconds": seconds(CheckTime), "has_checks": host.Flag(len(checked) > 0),
	}
	maps.Copy(vars, question.MoreVars)
	// It goes first, before anything else can read its input.
	question.More, question.MoreVars = probeScript+question.More, vars
	for i, t := range checked {
		question.MoreInput += fmt.Sprintf("check %d %s %s &\n", i, shellescape.Quote(exports(t.Environment)), shellescape.Quote(t.Check))
	}
}

// Facts is what a probe found for tasks.
type Facts struct {
	System, Hostname, Kernel string
	// Distribution and Version are ID and VERSION_ID of os-release.
	Distribution, Version string
	CPUs, MemoryMiB       int
	// Addresses are the lasting, global ones, sorted.
	Addresses []netip.Addr
	// Receipts holds those that can be read, by their tasks' names.
	Receipts map[string][]byte
	// Failing holds the indexes of the checks that failed, sorted.
	Failing []int
}

// Read returns the answers to [Ask].
func Read(probe host.Facts) Facts {
	facts := Facts{Receipts: map[string][]byte{}}
	// What a host cannot say stays empty.
	_, _ = fmt.Sscan(strings.Join(probe.More["uname"], ""), &facts.System, &facts.Hostname, &facts.Kernel)
	facts.CPUs, _ = strconv.Atoi(strings.Join(probe.More["cpus"], ""))
	kibibytes, _ := strconv.Atoi(strings.Join(probe.More["memory"], ""))
	facts.System, facts.MemoryMiB = strings.ToLower(facts.System), kibibytes>>10
	for _, line := range probe.More["release"] {
		if key, value, _ := strings.Cut(line, "="); key == "ID" {
			facts.Distribution = strings.Trim(value, `"'`)
		} else {
			facts.Version = strings.Trim(value, `"'`)
		}
	}
	for _, text := range probe.More["global"] {
		if address, err := netip.ParseAddr(text); err == nil {
			facts.Addresses = append(facts.Addresses, address)
		}
	}
	slices.SortFunc(facts.Addresses, netip.Addr.Compare)
	for _, line := range probe.More["receipt"] {
		encodedName, encoded, _ := strings.Cut(line, " ")
		name, _ := base64.StdEncoding.DecodeString(encodedName)
		if receipt, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			facts.Receipts[string(name)] = receipt
		}
	}
	for _, text := range probe.More["failing"] {
		if i, err := strconv.Atoi(text); err == nil {
			facts.Failing = append(facts.Failing, i)
		}
	}
	slices.Sort(facts.Failing)
	return facts
}
