package gate_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/gate"
)

var (
	a, b, c = fsm.HostID{Name: "a"}, fsm.HostID{Name: "b"}, fsm.HostID{Name: "c"}
	ids     = map[fsm.HostID]fsm.ID{a: 1, b: 2, c: 3, {}: 0}
	peers   = []fsm.Peer{{ID: 1}, {ID: 2}, {ID: 3}}

	errSilent = errors.New("no answer")
)

// world is three members that serve at revision 10, and an order to restart the first.
type world struct {
	order  reconciler.Order
	leader fsm.HostID
	dbSize int64
	// reads holds the members that answer one, and statusErrors those that give no status.
	reads        map[fsm.HostID]fsm.MemberReport
	statusErrors map[fsm.HostID]error
	linkErrors   map[gate.Link]error
	apiErrors    map[fsm.HostID]error
	// onTransfer runs in the place of a transfer of leadership that just works.
	onTransfer func() error
}

func newWorld() *world {
	said := fsm.MemberReport{Cluster: 7, Peers: peers, Progress: fsm.Progress{Revision: 10}}
	return &world{
		order: reconciler.Order{
			Action: fsm.Action{
				Verb: fsm.Restart, Host: a, Member: ids[a], Gate: &fsm.Gate{OtherVoters: []fsm.HostID{b, c}, Need: 2, Transferee: c, Answers: true},
			},
			Membership: fsm.Membership{Cluster: 7, Peers: peers}, Reached: said.Progress,
		},
		leader: b, reads: map[fsm.HostID]fsm.MemberReport{a: said, b: said, c: said},
		statusErrors: map[fsm.HostID]error{}, linkErrors: map[gate.Link]error{}, apiErrors: map[fsm.HostID]error{},
		onTransfer: func() error { return nil },
	}
}

func (w *world) Read(context.Context, []fsm.HostID) map[fsm.HostID]fsm.MemberReport { return w.reads }

func (w *world) Status(_ context.Context, member fsm.HostID) (gate.Status, error) {
	return gate.Status{Member: ids[member], Leader: ids[w.leader], DBInUse: w.dbSize}, w.statusErrors[member]
}

func (w *world) TransferLeadership(_ context.Context, _, transferee fsm.HostID) error {
	err := w.onTransfer()
	if err == nil {
		w.leader = transferee
	}
	return err
}

func (w *world) DialPeers(_ context.Context, links ...gate.Link) (errs []error) {
	for _, link := range links {
		errs = append(errs, w.linkErrors[link])
	}
	return errs
}

func (w *world) ProbeAPIServers(_ context.Context, hosts ...fsm.HostID) (errs []error) {
	for _, host := range hosts {
		errs = append(errs, w.apiErrors[host])
	}
	return errs
}

func (w *world) editRead(member fsm.HostID, edit func(*fsm.MemberReport)) {
	said := w.reads[member]
	edit(&said)
	w.reads[member] = said
}

func (w *world) breakLink(from, to fsm.HostID) {
	w.linkErrors[gate.Link{From: from, To: to}] = &reconciler.Fault{Err: errors.New(from.Name + " cannot reach " + to.Name)}
}

func (w *world) goCold() {
	w.order.Gate.Cold, w.leader = true, fsm.HostID{}
	clear(w.reads)
}

// testCase gives the start of the refusal, or nothing for an action that may go ahead.
type testCase struct {
	name    string
	arrange func(*world)
	refusal string
}

func run(t *testing.T, check func(context.Context, gate.Cluster, reconciler.Order) error, cases []testCase) {
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			w := newWorld()
			test.arrange(w)
			switch err := check(t.Context(), w, w.order); {
			case err == nil && test.refusal != "":
				t.Errorf("it passes, and should be refused with %q", test.refusal)
			case err != nil && (test.refusal == "" || !strings.HasPrefix(err.Error(), test.refusal)):
				t.Errorf("it is refused with %q, want %q", err, test.refusal)
			}
		})
	}
}

func TestEnoughVotersMustAnswerAndAgreeWithTheLog(t *testing.T) {
	run(t, gate.Check, []testCase{
		{"all serve", func(*world) {}, ""},
		{"no gate", func(w *world) { w.order.Gate, w.reads = nil, nil }, ""},
		{"one is silent", func(w *world) { delete(w.reads, c) }, "too few voters answered just now: it takes 2, and there was no answer from c"},
		{"a spare one is silent", func(w *world) { w.order.Gate.Need = 1; delete(w.reads, c) }, ""},
		{"another cluster", func(w *world) { w.editRead(c, func(said *fsm.MemberReport) { said.Cluster++ }) }, "the member list has changed"},
		{"another list", func(w *world) { w.editRead(c, func(said *fsm.MemberReport) { said.Peers = peers[1:] }) }, "the member list has changed"},
		{"a lost write", func(w *world) { w.editRead(c, func(said *fsm.MemberReport) { said.Lacks = true }) }, "c lacks the write"},
		{"a lower revision", func(w *world) { w.editRead(c, func(said *fsm.MemberReport) { said.Revision-- }) }, "c is at revision 9"},
	})
}

func TestColdGateOpensOnlyForAClusterThatIsDown(t *testing.T) {
	run(t, gate.Check, []testCase{
		{"no leader", (*world).goCold, ""},
		{"etcd is stopped", func(w *world) { w.goCold(); w.statusErrors[b] = errSilent }, ""},
		{"the gate is not cold", func(w *world) { w.goCold(); w.order.Gate.Cold = false }, "too few voters"},
		{"one voter serves", func(w *world) { w.order.Gate.Cold, w.leader = true, fsm.HostID{}; delete(w.reads, c) }, "too few voters"},
		{"a leader is known", func(w *world) { w.goCold(); w.leader = b }, "too few voters answered just now, but a knows of a leader"},
		{"a host is out of reach", func(w *world) { w.goCold(); w.statusErrors[c] = gate.UnreachableError{Err: errSilent} }, "c cannot be asked"},
	})
}

func TestLeadershipMovesAwayFromAMemberThatGoesDown(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*world)
		leader  fsm.HostID
	}{
		"to the transferee":               {func(*world) {}, c},
		"to another if that is silent":    {func(w *world) { w.order.Gate.Need = 1; delete(w.reads, c) }, b},
		"not from a follower":             {func(w *world) { w.leader = b }, b},
		"not without a transferee":        {func(w *world) { w.order.Gate.Transferee = fsm.HostID{} }, a},
		"not to defragment a little data": {func(w *world) { w.order.Verb = fsm.Defragment }, a},
		"to defragment more":              {func(w *world) { w.order.Verb, w.dbSize = fsm.Defragment, gate.SmallDatabase }, c},
	} {
		w := newWorld()
		w.leader = a
		test.arrange(w)
		if err := gate.Check(t.Context(), w, w.order); err != nil || w.leader != test.leader {
			t.Errorf("%s: %s leads, want %s; error: %v", name, w.leader.Name, test.leader.Name, err)
		}
	}
}

func TestLeaderStaysUpUnlessTheTransferIsSafe(t *testing.T) {
	run(t, gate.Check, []testCase{
		{"it has fallen silent", func(w *world) { w.statusErrors[a] = errSilent }, "a does not say just now whether it leads"},
		{"it was known to be silent", func(w *world) { w.statusErrors[a], w.order.Gate.Answers = errSilent, false }, ""},
		{"the transfer fails", func(w *world) { w.leader, w.onTransfer = a, func() error { return errSilent } }, "hand leadership to c"},
		{"a voter does not reach the new leader", func(w *world) {
			w.leader, w.onTransfer = a, func() error { delete(w.reads, b); return nil }
		}, "too few voters"},
	})
}

func TestLearnerNeedsItsLinks(t *testing.T) {
	run(t, gate.Check, []testCase{
		{"it joins through one voter", func(w *world) { w.order.Verb = fsm.Join; w.breakLink(a, b) }, ""},
		{"it reaches no voter", func(w *world) { w.order.Verb = fsm.Join; w.breakLink(a, b); w.breakLink(a, c) }, "a cannot reach c"},
		{"it is promoted", func(w *world) { w.order.Verb = fsm.Promote }, ""},
		{"a voter cannot reach it", func(w *world) { w.order.Verb = fsm.Promote; w.breakLink(c, a) }, "c cannot reach a"},
		{"it cannot reach a voter", func(w *world) { w.order.Verb = fsm.Promote; w.breakLink(a, c) }, "a cannot reach c"},
		{"it has died", func(w *world) { w.order.Verb, w.statusErrors[a] = fsm.Promote, errSilent }, "the learner does not answer"},
		{"it is another member", func(w *world) { w.order.Verb, w.order.Member = fsm.Promote, 4 }, "the learner does not answer"},
		{"it has no leader", func(w *world) { w.order.Verb, w.leader = fsm.Promote, fsm.HostID{} }, "the learner does not answer"},
	})
	run(t, gate.CheckJoined, []testCase{
		{"it has joined behind a firewall", func(w *world) { w.breakLink(c, a) }, "c cannot reach a"},
		{"a voter cannot be asked about it", func(w *world) { w.linkErrors[gate.Link{From: c, To: a}] = errSilent }, ""},
	})
}

func TestOtherAPIServersMustBeReady(t *testing.T) {
	standbys := []fsm.HostID{b, c}
	run(t, gate.Check, []testCase{
		{"they are", func(w *world) { w.order.Standbys = standbys }, ""},
		{"one is not", func(w *world) { w.order.Standbys, w.apiErrors[c] = standbys, errSilent }, "the API server of c is not ready"},
		{"its own is still broken", func(w *world) { w.order.IfBroken, w.apiErrors[a] = true, errSilent }, ""},
		{"its own has recovered", func(w *world) { w.order.IfBroken = true }, "its API server has become ready"},
	})
}

func TestBackupNeedsOneVoterAndNoContradiction(t *testing.T) {
	run(t, gate.CheckHistory, []testCase{
		{"one answers", func(w *world) { delete(w.reads, c) }, ""},
		{"none answers", func(w *world) { clear(w.reads) }, "too few voters"},
		{"one has gone back", func(w *world) { w.editRead(c, func(said *fsm.MemberReport) { said.Revision-- }) }, "c is at revision 9"},
	})
}
