package control

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

// echo is a controller that fails for the clusters that it lists.
type echo map[string]error

func (e echo) Handle(_ context.Context, cluster string, request Request) (reconciler.Reply, error) {
	return reconciler.Reply{Note: fmt.Sprint(request.Op, " ", request.FileDigest)}, e[cluster]
}

func (e echo) Report(_ context.Context, cluster string) (status.Report, error) {
	return status.Report{Cluster: cluster}, e[cluster]
}

func TestPayloadsAreThoseOfTheFirstRelease(t *testing.T) {
	server := Server{
		Controller: echo{"gone": ErrGone, "unknown": store.ErrNoCluster},
		Ready:      func(cluster string) bool { return cluster != "starting" },
		Daemon:     true,
	}
	for payload, want := range map[string]string{
		`{"cluster":"prod"}`: `"report":{"cluster":"prod",`,
		`{"cluster":"prod","message":{"op":"submit","fileDigest":"abc"}}`: `{"reply":{"note":"submit abc"},`,
		`{"cluster":"gone"}`:     `"daemon":true,"error":"the daemon has stopped","gone":true}`,
		`{"cluster":"starting"}`: `"notLeader":true}`,
		`{"cluster":"unknown"}`:  `"noCluster":true}`,
	} {
		if got := string(server.Respond(t.Context(), []byte(payload))); !strings.Contains(got, want) {
			t.Errorf("the response to %s is %s, which lacks %s", payload, got, want)
		}
	}
}
