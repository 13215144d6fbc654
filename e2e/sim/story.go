package sim

import (
	"fmt"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// story is what happened in a run, a line each.
type story struct {
	recording bool
	began     time.Time
	text      strings.Builder
}

func (s *story) tell(who, format string, args ...any) {
	if s.recording {
		fmt.Fprintf(&s.text, "%9.3f  %-8s  %s\n", time.Since(s.began).Seconds(), who, fmt.Sprintf(format, args...))
	}
}

// eventSummary is the parts of events' data that a reader of a story needs.
type eventSummary struct {
	Host               fsm.HostID
	Via                fsm.HostID
	Action, Why, Error string
	Reason, Message    string
	Observation        *fsm.Observation `json:"sighting"`
	Members            []fsm.Peer
	Changes            []string
	Untried            []fsm.RunResult
}

func (s *story) tellEvent(event events.Event) {
	if !s.recording {
		return
	}
	g := decode[eventSummary](event.Data)
	words := []string{strings.TrimPrefix(string(event.Type), "reckon."), g.Action, describeHost(g.Host)}
	if g.Via.Name != "" {
		words = append(words, "via", describeHost(g.Via))
	}
	words = append(append(words, g.Why, g.Error, g.Reason, g.Message, describeObservation(g.Observation)), g.Changes...)
	for _, result := range g.Untried {
		words = append(words, "["+result.Node, result.Reason+"]")
	}
	for _, peer := range g.Members {
		words = append(words, peer.ID.String()+"="+strings.TrimPrefix(peer.URL, "https://"), when(peer.Learner, "(learner)"))
	}
	s.tell(fmt.Sprint("#", uint64(event.Sequence)), "%s", strings.Join(strings.Fields(strings.Join(words, " ")), " "))
}

func when(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

// describeHost gives the address only where the name does not tell it.
func describeHost(host fsm.HostID) string {
	return host.Name + when(host.Name != "" && host.Address != "10.0.0."+host.Name[1:], "@"+host.Address)
}

func describeObservation(seen *fsm.Observation) string {
	if seen == nil {
		return ""
	}
	words := []string{
		when(seen.Claim == nil, "unclaimed"), when(seen.HasSetup(), "installed"), when(seen.Process != nil, "running"),
		string(seen.Stability), when(seen.Contact != fsm.Steady, "contact:"+string(seen.Contact)), when(seen.Damaged, "damaged"),
	}
	for _, link := range seen.Links {
		words = append(words, when(link.Error != "", "cannot-reach:"+link.To.Name))
	}
	if seen.Data != nil {
		words = append(words, "data="+seen.Data.Member.String())
	}
	if answer := seen.Answer; answer != nil {
		words = append(words, "answers", when(answer.Serving, "serving"), when(answer.Leader, "leader"), when(answer.CaughtUp, "caught-up"))
	}
	if seen.Node != nil {
		words = append(words, describeNode(seen.Node)...)
	}
	return strings.Join(words, " ")
}

// describeNode marks a service that runs and is not ready, or about to be replaced, with a question mark.
func describeNode(seen *fsm.NodeObservation) (words []string) {
	for _, name := range fsm.Services {
		words = append(words, when(seen.Runs(name), strings.TrimPrefix(string(name), "kube-")+when(!seen.Settled(name), "?")))
	}
	if n := seen.Object; n != nil {
		words = append(words, when(!n.Exists, "no-")+"Node", when(n.Ready, "Ready"), when(n.NoNetwork, "no-network"), when(n.Cordoned, "cordoned"))
	}
	return words
}

func describeFile(file *reconciler.File) string {
	if file == nil {
		return ""
	}
	var hosts []string
	for _, node := range file.Spec.Nodes {
		host := describeHost(fsm.IDOf(node)) + when(file.Spec.Kubernetes != nil, ":")
		for _, role := range node.Roles {
			host += when(file.Spec.Kubernetes != nil, string(role[0]))
		}
		hosts = append(hosts, host)
	}
	etcd := file.Spec.Etcd
	return fmt.Sprintf("%s: %v, etcd %s in %s with %v, concurrency %d", file.Path, hosts, etcd.Version, etcd.DataDir, etcd.Args, file.Spec.Policy.Concurrency) +
		describeKubernetes(file.Spec) + describeSchedule(file.Spec) + describeTasks(file.Spec) + describeAddons(file.Spec)
}
