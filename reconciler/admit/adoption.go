package admit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// Adoption is the facts that take a cluster over.
type Adoption struct {
	Cluster fsm.AdoptionRequested `json:"cluster"`
	Hosts   []fsm.HostAdopted     `json:"hosts"`
}

// Foreign reports whether another tool has set up any of it.
func (a Adoption) Foreign() bool {
	return slices.ContainsFunc(a.Hosts, func(h fsm.HostAdopted) bool { return h.Member == fsm.ByOther || h.Node == fsm.ByOther })
}

// Remark is something that an operator must know before an adoption.
type Remark struct {
	// Hosts is empty for one about the whole cluster.
	Hosts   []string `json:"hosts,omitempty"`
	Message string   `json:"message"`
	Fix     string   `json:"fix"`
}

// Verdict says whether a cluster can be adopted, and at what loss.
type Verdict struct {
	Adoption
	// With any refusal, the adoption must not be recorded. Losses are what the file would not keep.
	Refusals, Losses []Remark
}

// judge holds a verdict while it is being reached.
type judge struct {
	Findings
	spec    *config.Cluster
	verdict Verdict
	// reached are the hosts that could be examined.
	reached []Finding
}

// EvaluateAdoption holds what runs against the file. The state is that of the log so far, which may be empty.
func EvaluateAdoption(s *fsm.State, spec *config.Cluster, found Findings) Verdict {
	j := &judge{Findings: found, spec: spec}
	j.verdict.Cluster = fsm.AdoptionRequested{Log: found.Log, Authority: found.Authority, Keys: found.Keys}
	// Each step takes for granted what the ones before it have checked.
	for _, step := range []func(){j.checkHosts, j.checkEtcd, j.checkKubernetes, func() { j.checkLog(s) }} {
		if step(); len(j.verdict.Refusals) > 0 {
			return j.verdict
		}
	}
	for _, ca := range found.Rotating {
		j.lose(whole, fmt.Sprintf("a second CA is trusted beside that of %s, as in a rotation, which will not go on", ca), "to end it: reckon rotate-ca "+string(ca))
	}
	j.listHosts()
	return j.verdict
}

// CheckAdoption says why the log cannot take an adoption just now, if it cannot.
func CheckAdoption(s *fsm.State) error {
	if len(s.Open) > 0 {
		return errors.New("actions are under way, so nothing was adopted; let them end (reckon pause starts no more), and try again")
	}
	return nil
}

func remark(list *[]Remark, host, message, fix string) {
	i := slices.IndexFunc(*list, func(r Remark) bool { return r.Message == message && r.Fix == fix })
	if i < 0 {
		i, *list = len(*list), append(*list, Remark{Message: message, Fix: fix})
	}
	if r := &(*list)[i]; host != "" && !slices.Contains(r.Hosts, host) {
		r.Hosts = append(r.Hosts, host)
	}
}

func (j *judge) refuse(f Finding, message, fix string) {
	remark(&j.verdict.Refusals, f.Node.Name, message, fix)
}

func (j *judge) lose(f Finding, message, fix string) {
	remark(&j.verdict.Losses, f.Node.Name, message, fix)
}

// whole is the finding that a remark about the whole cluster goes by.
var whole Finding

func (j *judge) any(condition func(Finding) bool) bool {
	return slices.ContainsFunc(j.reached, condition)
}

// checkHosts lets a host be out of reach only in a cluster of reckon's own making, since the others tell all about it.
func (j *judge) checkHosts() {
	for _, f := range j.Hosts {
		if f.Failure == nil {
			j.reached = append(j.reached, f)
		}
	}
	claimed := j.any(func(f Finding) bool { return f.Observation.Claim != nil })
	foreign := j.any(func(f Finding) bool {
		return f.memberMaker() == fsm.ByOther && j.spec.Etcd.External == nil || f.nodeMaker() == fsm.ByOther && j.spec.Kubernetes != nil
	})
	for _, f := range j.Hosts {
		switch {
		case f.Failure == nil:
			j.checkHost(f)
		case f.Failure.Reason != fsm.Unreachable || foreign || !claimed:
			j.refuse(f, f.Failure.Message, f.Failure.Fix)
		}
	}
}

func (j *judge) checkHost(f Finding) {
	seen := f.Observation
	switch claim := seen.Claim; {
	case seen.Preflight.NoSystemd || seen.MachineID == "":
		j.refuse(f, "it does not run systemd, or has no /etc/machine-id", "reckon keeps only Linux hosts with both")
	case seen.Preflight.Incomplete():
		j.refuse(f, "it lacks "+strings.Join(seen.Preflight.MissingTools, ", "), "install the packages in brackets")
	case slices.Contains(f.Setup.Manifests, "etcd.yaml"):
		j.refuse(f, "its etcd is a static pod of kubeadm's, which reckon cannot take over",
			"build a new cluster, and move the workloads; for etcd's data alone, reckon restore takes a snapshot with --foreign")
	case claim == nil:
	case claim.Log == "":
		j.refuse(f, "its claim is damaged", "delete /var/lib/reckon-host/claim on it")
	case claim.Cluster != j.spec.Name:
		j.refuse(f, fmt.Sprintf("it is held by cluster %q of %s", claim.Cluster, claim.Holder), "give the file that name, or drop the host from it")
	case !slices.Contains(j.verdict.Cluster.Inherits, claim.Log):
		j.verdict.Cluster.Inherits = append(j.verdict.Cluster.Inherits, claim.Log)
	}
}

// checkLog keeps a log from forgetting one cluster for another of the same name.
func (j *judge) checkLog(s *fsm.State) {
	kept := fsm.Where(s.Hosts, func(h *fsm.Host) bool { return h.Touched() && !h.Departing() })
	inFile := func(h *fsm.Host) bool {
		return slices.ContainsFunc(j.Hosts, func(f Finding) bool { return f.id() == h.ID })
	}
	sameEtcd := s.Etcd.Formed() && s.Etcd.Cluster == j.verdict.Cluster.Membership.Cluster
	if len(kept) > 0 && !sameEtcd && !slices.ContainsFunc(kept, inFile) {
		j.refuse(whole, fmt.Sprintf("this log keeps another cluster named %s, on %s", s.Cluster, fsm.Names(kept)), "adopt into another state folder, with --state-dir")
	}
}

func (j *judge) listHosts() {
	for _, f := range j.Hosts {
		host := fsm.HostAdopted{Host: f.id(), IP: j.addressOf(f)}
		if f.Failure != nil {
			host.Joined = j.isListed(f)
			if host.Joined {
				host.Node = fsm.ByReckon
			}
			if j.isMember(f) {
				host.Member = fsm.ByReckon
			}
		} else {
			host.HostKey, host.MachineID = f.Observation.HostKey, f.Observation.MachineID
			if f.Node.Has(config.RoleEtcd) {
				host.Member = f.memberMaker()
			}
			if f.Node.RunsKubelet() {
				host.Node = f.nodeMaker()
				host.Joined = host.Node != "" && f.Setup.Kubelet != nil
			}
			if host.Node == fsm.ByOther {
				host.API = f.Setup.API
			}
		}
		j.verdict.Hosts = append(j.verdict.Hosts, host)
	}
}
