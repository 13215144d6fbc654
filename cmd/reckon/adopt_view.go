package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// adoptResult is what `reckon adopt -o json` prints.
type adoptResult struct {
	Cluster   string        `json:"cluster"`
	ClusterID fsm.ID        `json:"clusterId,omitempty"`
	Hosts     []adoptedHost `json:"hosts"`
	Refusals  []plan.Remark `json:"refusals"`
	NotKept   []plan.Remark `json:"notKept"`
	Snapshot  string        `json:"snapshot,omitempty"`
	Adopted   bool          `json:"adopted"`
	Paused    bool          `json:"paused"`
}

type adoptedHost struct {
	Name      string `json:"name"`
	Reachable bool   `json:"reachable"`
	// Member and Node say who has set each up, and Holder where the log lies whose claim the host bears.
	Member fsm.Maker `json:"member,omitempty"`
	Node   fsm.Maker `json:"node,omitempty"`
	Holder string    `json:"holder,omitempty"`
}

func adoptResultOf(cluster string, found plan.Findings, verdict plan.Verdict) adoptResult {
	result := adoptResult{
		Cluster: cluster, ClusterID: verdict.Cluster.Membership.Cluster, Hosts: []adoptedHost{},
		Refusals: append([]plan.Remark{}, verdict.Refusals...), NotKept: append([]plan.Remark{}, verdict.Losses...),
	}
	for i, h := range verdict.Hosts {
		seen := found.Hosts[i].Observation
		host := adoptedHost{Name: h.Host.Name, Reachable: seen != nil, Member: h.Member, Node: h.Node}
		if seen != nil && seen.Claim != nil {
			host.Holder = seen.Claim.Holder
		}
		result.Hosts = append(result.Hosts, host)
	}
	return result
}

func (r adoptResult) view() string {
	if len(r.Refusals) > 0 {
		return styleBold.Render(r.Cluster) + " cannot be adopted:\n\n" + viewRemarks(r.Refusals)
	}
	makers := map[fsm.Maker]string{fsm.ByReckon: "reckon's", fsm.ByOther: "another tool's", "": "-"}
	rows := [][]string{{styleFaint.Render("HOST"), styleFaint.Render("MEMBER"), styleFaint.Render("NODE"), styleFaint.Render("HELD BY")}}
	for _, h := range r.Hosts {
		holder := cmp.Or(tame(h.Holder), "-")
		if !h.Reachable {
			holder = styleWarn.Render("out of reach; it is claimed when it returns")
		}
		rows = append(rows, []string{h.Name, makers[h.Member], makers[h.Node], holder})
	}
	text := styleBold.Render(r.Cluster) + " can be adopted"
	if r.ClusterID != 0 {
		text += ", with etcd cluster " + r.ClusterID.String()
	}
	if text += "\n\n" + table(rows); len(r.NotKept) > 0 {
		text += "\n" + styleWarn.Render("The file would not keep these:") + "\n\n" + viewRemarks(r.NotKept)
	}
	return text
}

func viewRemarks(remarks []plan.Remark) string {
	const mostNames = 5
	var text strings.Builder
	for _, remark := range remarks {
		hosts := strings.Join(remark.Hosts[:min(len(remark.Hosts), mostNames)], ", ")
		if more := len(remark.Hosts) - mostNames; more > 0 {
			hosts += fmt.Sprintf(" and %d more", more)
		}
		if hosts != "" {
			hosts += ": "
		}
		fmt.Fprintf(&text, "  %s%s%s\n", hosts, tame(remark.Message), styleFaint.Render("; "+tame(remark.Fix)))
	}
	return text.String()
}

func (r adoptResult) advice(path string) string {
	text := r.Cluster + " is adopted, and nothing was restarted.\n"
	if r.Snapshot != "" {
		text += "A snapshot of its data lies in " + r.Snapshot + ", encrypted with the key file.\n"
	}
	if r.Paused {
		text += "It is paused. To see the steps that would follow: reckon plan -f " + path + "\n" +
			"To take them: reckon resume, and then reckon apply or reckon serve.\n"
	}
	return text
}
