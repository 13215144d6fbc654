package admit_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/forecast"
)

// specOf parses a file with these further lines, and a node for each of hosts, as in "a:etcd,worker". A bare name is an etcd member.
func specOf(t *testing.T, hosts string, lines ...string) *config.Cluster {
	t.Helper()
	text := "apiVersion: reckon/v1\nname: prod\netcd: {version: 3.6.17}\nnodes:\n"
	for host := range strings.FieldsSeq(hosts) {
		name, roles, _ := strings.Cut(host, ":")
		text += fmt.Sprintf("- {name: %s, address: 192.0.2.%d, roles: [%s]}\n", name, name[0], cmp.Or(roles, "etcd"))
	}
	file, err := config.Parse(clusterFile, []byte(text+strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return file.Cluster
}

func emptyLog() *fsm.Draft {
	d := &fsm.Draft{State: fsm.NewState("prod"), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	d.Record(&fsm.Created{Format: fsm.Format, Log: "log"})
	return d
}

// converged returns the state of a cluster that has been built on bare hosts.
func converged(t *testing.T, spec *config.Cluster) *fsm.Draft {
	t.Helper()
	d := emptyLog()
	fact, err := admit.Revision(d.State, admit.Submission{RevisionRecord: fsm.RevisionRecord{Revision: events.Revision{Source: "applied"}, Digest: "first", Spec: spec}})
	if err != nil {
		t.Fatal(err)
	}
	d.Record(fact)
	for _, h := range d.Hosts {
		node := &fsm.NodeObservation{IP: netip.MustParseAddr(h.ID.Address)}
		d.Observe(h, &fsm.Observation{HostKey: "key", MachineID: h.ID.Name, Arch: "amd64", Filesystem: "volume", Node: node})
	}
	if _, rest, err := forecast.Run(d.State, d.Now); err != nil || !rest.Converged(d.State) {
		t.Fatalf("the cluster cannot be built: %+v, %v", rest, err)
	}
	d.Now = d.Now.Add(time.Minute)
	return d
}
