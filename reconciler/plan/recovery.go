package plan

import "github.com/reckon/reckon/fsm"

// recoverData writes objects through an API server, and plain keys through a member. Either must be in touch with a majority.
func recoverData(v *view, d *decision) {
	if v.Recovery == nil || v.isUnderWay(fsm.Recover) {
		return
	}
	through, server, what := v.RecoveryServers(*v.Recovery), "an etcd member", "the keys under "+v.Recovery.Prefix
	if v.Recovery.Namespace != "" {
		server, what = "an API server", "namespace "+v.Recovery.Namespace
	}
	if len(through) == 0 || !v.Etcd.Known() {
		d.waitBehind(cluster, server+", to recover "+what)
		return
	}
	d.start(fsm.Action{Verb: fsm.Recover, Through: fsm.IDs(through), Gate: v.majorityGate(), Why: "an operator asked for " + what})
}
