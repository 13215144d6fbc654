// Package forecast runs the planner forward, for reckon plan and --dry-run. It
// takes each action to succeed, and makes up the observations that would follow.
//
// The package does no I/O and reads no clock, so the same state and time give
// the same steps in the same order. Runs on different states may be concurrent.
package forecast

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/render"
)

// A forecast is given up after so many decisions, since it may be going round in circles.
const maxRounds, maxRoundsPerHost = 1000, 10

// ErrUnfinished comes with the steps of a forecast that was given up.
var ErrUnfinished = errors.New("the forecast has reached its limit of rounds")

// Run runs the planner forward, taking each action to succeed. It returns
// the steps in order and the decision at which they end. It changes the state, which is of no use afterwards.
func Run(s *fsm.State, now time.Time) ([]fsm.Action, plan.Plan, error) {
	f := forecast{&fsm.Draft{State: s, Now: now}, &memo{started: map[fsm.HostID]bool{}}}
	if s.Paused {
		f.Record(&fsm.Resumed{})
	}
	for _, open := range slices.Clone(s.Open) {
		f.Record(&fsm.ActionFailed{Outcome: open.Outcome(now), Interrupted: true})
	}
	// Backoff ends by itself, but what an addon is blocked by does not.
	addons := s.Kubernetes.Addons
	f.Record(&fsm.Retried{})
	s.Kubernetes.Addons = addons

	var steps []fsm.Action
	var next plan.Plan
	type certification struct {
		verb fsm.Verb
		host fsm.HostID
	}
	certified := map[certification]bool{}
	for range maxRounds + maxRoundsPerHost*len(s.Hosts) {
		f.observe()
		f.Advance()
		if _, err := f.Take(); err != nil {
			return nil, plan.Plan{}, err
		}
		next = f.Next(s, f.Now)
		switch {
		case len(next.Actions) > 0:
			f.Now = f.Now.Add(time.Millisecond)
		case next.HasBoundedWait() && !next.Wake.IsZero() && next.Wake.Sub(now) < time.Hour:
			f.Now = next.Wake
		case !slices.ContainsFunc(s.Hosts, func(h *fsm.Host) bool { return h.NeedsObservation() && (h.Observation != nil || h.Failure != nil) }):
			// A host that has never been seen stays so.
			return steps, next, nil
		}
		for _, action := range next.Actions {
			// Time is skipped here, so a short-lived certificate or a backup may come due again.
			step := certification{action.Verb, action.Host}
			if !certified[step] {
				steps = append(steps, action)
			}
			certified[step] = action.Verb == fsm.IssueCerts || action.Verb == fsm.CertifyNode || action.Verb == fsm.Backup
			if action.CA != "" {
				// Each stage of a rotation has certificates delivered anew.
				maps.DeleteFunc(certified, func(step certification, _ bool) bool { return step.verb != fsm.Backup })
			}
			f.succeed(action)
		}
	}
	return steps, next, ErrUnfinished
}

type forecast struct {
	*fsm.Draft
	*memo
}

// memo is what a forecast keeps from step to step.
type memo struct {
	plan.Memory
	// started holds the nodes that a step has started something on. Any other that is unhealthy stays so.
	started map[fsm.HostID]bool
	// appliedAddon says that a step has applied one.
	appliedAddon bool
}

// observe takes every host that is owed an observation to be unchanged.
func (f forecast) observe() {
	for _, h := range f.Hosts {
		switch {
		case !h.NeedsObservation():
		case h.Failure != nil:
			f.Miss(h, *h.Failure)
		case h.Observation != nil:
			seen := *h.Observation
			// A link that was not tried is taken to work.
			seen.Links = slices.DeleteFunc(slices.Clone(seen.Links), func(link fsm.Link) bool { return !link.Failed() })
			f.Observe(h, &seen)
		}
		if h.AwaitsBoot() && h.Reboot.Sent && f.Now.Before(h.Reboot.Since.Add(fsm.RebootTime)) {
			rebooted := *h.Observation
			rebooted.Boot += "+"
			f.Observe(h, &rebooted)
		}
		for _, machine := range h.Trials() {
			if !f.TrialEnds(h, machine).IsZero() {
				f.Record(&fsm.HostSettled{Host: h.ID, Machine: machine})
			}
		}
	}
	if f.Etcd.Formed() && !f.Etcd.Known() {
		f.list(f.Etcd.Peers)
	}
	f.settleNodes()
	f.openNetwork()
}

// succeed records an action with the facts that its success yields.
func (f forecast) succeed(action fsm.Action) {
	f.Record(&fsm.ActionStarted{Action: action})
	done := &fsm.ActionSucceeded{Outcome: f.Open[len(f.Open)-1].Outcome(f.Now)}
	switch action.Verb {
	case fsm.CreateCA:
		done.Authority = &fsm.Authority{Files: fsm.Digests{fsm.FileCA: "new", fsm.FileCAKey: "new"}}
	case fsm.CreateKeys:
		done.Authority = &fsm.Authority{
			Files: fsm.Digests{fsm.FileKubeCA: "new", fsm.FileKubeKeys: "new"}, Issuers: fsm.Digests{fsm.FileKubeCA: "new", fsm.FileFrontProxyCA: "new"},
		}
	case fsm.Fetch:
		done.Programs = fsm.Digests{}
		for _, part := range action.Release.Project.Programs() {
			done.Programs[part] = fsm.Digest(action.Release.Version.String())
		}
	case fsm.RunTask, fsm.CheckTask, fsm.SkipTask:
		done.Task = &events.Task{Outcome: events.OutcomeSucceeded}
	default:
		done.Yield = f.yieldOfUpkeep(action)
	}
	f.Record(done)

	h := f.Host(action.Host)
	peers := slices.Clone(f.Etcd.Peers)
	switch action.Verb {
	case fsm.AddLearner:
		f.list(append(peers, fsm.Peer{ID: fsm.ID(f.Sequence), URL: h.ID.PeerURL(), Learner: true}))
	case fsm.Promote:
		for i, peer := range peers {
			peers[i].Learner = peer.Learner && peer.ID != action.Member
		}
		f.list(peers)
		f.change(h, func(*fsm.Observation) {})
	case fsm.Remove:
		f.list(slices.DeleteFunc(peers, func(peer fsm.Peer) bool { return peer.ID == action.Member }))
		f.change(h, func(seen *fsm.Observation) { seen.Process, seen.Answer = nil, nil })
	case fsm.CreateCA, fsm.CreateKeys, fsm.Fetch, fsm.Snapshot, fsm.Drain, fsm.FinishAdoption, fsm.TakeDefaults:
	case fsm.TakeClaim:
		f.change(h, func(seen *fsm.Observation) { f.claim(seen, h.Member.Touched, h.Node.Touched) })
	case fsm.RunTask, fsm.CheckTask, fsm.SkipTask:
		f.succeedAtTask(h, action)
	case fsm.ApplyAddon, fsm.PruneAddon:
		f.succeedAtAddon(action)
	case fsm.Alias:
		f.change(h, func(seen *fsm.Observation) {
			seen.Aliases = render.AliasDigest(render.AliasLines(f.Spec().HostAliases))
		})
	default:
		if action.Verb.OfNode() {
			f.succeedOnNode(h, action)
			return
		}
		if f.succeedAtUpkeep(h, action) {
			break
		}
		f.change(h, func(seen *fsm.Observation) { f.affect(h, seen, action) })
	}
	f.elect()
}

// affect makes an observation what it is after an action on the host.
func (f forecast) affect(h *fsm.Host, seen *fsm.Observation, action fsm.Action) {
	spec := f.Spec()
	if len(action.Files) > 0 {
		want := render.Digests(spec.Etcd, h.ID, f.Etcd.Authority, f.Releases[action.Release])
		for _, part := range action.Files {
			seen.Files[part] = want[part]
		}
		seen.Exposed = slices.DeleteFunc(seen.Exposed, func(part fsm.ManagedFile) bool { return slices.Contains(action.Files, part) })
	}
	if action.Verb == fsm.SetAside || action.Verb == fsm.Restart || action.Verb == fsm.Clean || action.Verb == fsm.Start && !seen.Damaged {
		seen.Stability, seen.Contact, seen.Damaged, seen.LastWords, seen.Links = fsm.Steady, fsm.Steady, false, "", nil
	}
	switch action.Verb {
	case fsm.IssueCerts:
		f.claim(seen, true, seen.ClaimsNode())
		maps.Copy(seen.Files, f.Etcd.Authority.Files)
		seen.Exposed = slices.DeleteFunc(seen.Exposed, func(part fsm.ManagedFile) bool { return !slices.Contains(fsm.Setup, part) })
		seen.Certificates = map[fsm.ManagedFile]fsm.Certificate{}
		for _, leaf := range fsm.Leaves {
			seen.Certificates[leaf] = fsm.Certificate{
				Issuer: f.Etcd.Authority.Issuer(fsm.FileCA), Names: render.Names(spec.Etcd, h.ID, leaf), NotAfter: f.Now.Add(spec.Certificates.Validity.Duration),
			}
		}
	case fsm.Install:
		seen.HasUnit, seen.Enabled = true, true
	case fsm.Found, fsm.Join, fsm.Start, fsm.Restart, fsm.Restore:
		if action.Verb == fsm.Restore {
			seen.Restored, seen.Prepared = seen.Prepared, ""
		}
		if seen.Data == nil {
			seen.Data = &fsm.Data{Cluster: f.clusterID(), Member: h.Member.ID}
			if h.Member.ID == 0 {
				seen.Data.Member = fsm.ID(f.Sequence)
			}
		}
		seen.Enabled, seen.Process = true, &fsm.Process{Loaded: maps.Clone(seen.Files), Ready: true}
		answer := fsm.Answer{Cluster: seen.Data.Cluster, Member: seen.Data.Member, Version: spec.Etcd.Version}
		if seen.Answer != nil {
			answer.Alarms, answer.Corrupt = seen.Answer.Alarms, seen.Answer.Corrupt
			answer.Size, answer.Used = seen.Answer.Size, seen.Answer.Used
		}
		seen.Answer = &answer
	case fsm.SetAside:
		seen.Data, seen.Process, seen.Answer, seen.Restored = nil, nil, nil, ""
	case fsm.Clean:
		f.claim(seen, false, seen.ClaimsNode())
		*seen = fsm.Observation{
			HostKey: seen.HostKey, MachineID: seen.MachineID, Arch: seen.Arch, Boot: seen.Boot, Filesystem: seen.Filesystem,
			Claim: seen.Claim, Aliases: seen.Aliases, Facts: seen.Facts, Receipts: seen.Receipts, Node: seen.Node,
		}
	default:
	}
}

// claim says for which machines the host is claimed. The aliases go with the last.
func (f forecast) claim(seen *fsm.Observation, member, node bool) {
	seen.Claim = &fsm.Claim{Cluster: f.Cluster, Log: f.LogID, Member: member, Node: node}
	if !member && !node {
		seen.Claim, seen.Aliases, seen.Receipts = nil, "", nil
	}
}

// change records a copy of the host's observation, edited.
func (f forecast) change(h *fsm.Host, edit func(*fsm.Observation)) {
	if !h.Identified() {
		return
	}
	seen := *h.Observation
	seen.Files, seen.Exposed = fsm.Digests{}, slices.Clone(seen.Exposed)
	maps.Copy(seen.Files, h.Observation.Files)
	if seen.Answer != nil {
		seen.Answer = new(*seen.Answer)
	}
	edit(&seen)
	f.Observe(h, &seen)
}

// clusterID returns the cluster's, or makes one up that it has not had.
func (f forecast) clusterID() fsm.ID { return cmp.Or(f.Etcd.Cluster, fsm.ID(len(f.Etcd.Former)+1)) }

func (f forecast) list(peers []fsm.Peer) {
	slices.SortFunc(peers, func(a, b fsm.Peer) int { return cmp.Compare(a.ID, b.ID) })
	if slices.ContainsFunc(f.Hosts, func(h *fsm.Host) bool { return f.InCluster(h) && h.Identified() }) {
		f.ObserveMembership(fsm.Membership{Cluster: f.clusterID(), Peers: peers})
	}
}

// elect lets the members that answer serve and catch up, once they are a quorum.
func (f forecast) elect() {
	answers := func(h *fsm.Host) bool { return f.InCluster(h) && h.Identified() && h.Observation.Answer != nil }
	if founding := f.Etcd.Founding; founding != nil && !f.Etcd.Formed() {
		var peers []fsm.Peer
		for _, id := range founding.Founders {
			if h := f.Host(id); answers(h) && f.DataOn(h) == fsm.OwnData {
				peers = append(peers, fsm.Peer{ID: h.Observation.Answer.Member, URL: id.PeerURL(), Started: true})
			}
		}
		if len(peers) == len(founding.Founders) {
			f.list(peers)
		}
	}
	voting := 0
	for _, h := range f.Hosts {
		if answers(h) && h.Member.Voter {
			voting++
		}
	}
	for _, h := range f.Hosts {
		if answers(h) && voting >= fsm.Quorum(f.Etcd.Voters()) {
			f.change(h, func(seen *fsm.Observation) {
				seen.Answer.Serving, seen.Answer.CaughtUp = h.Member.Voter, !h.Member.Voter
			})
		}
	}
}
