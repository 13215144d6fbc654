// Package control is how one reckon process sends requests to another over
// NATS: a command to a daemon, or a standby daemon to a cluster's leader.
//
// Processes of different releases talk to each other, so the JSON of a call and
// of its response must stay compatible. A request whose response is lost is sent
// again only if that is harmless. Calls are served concurrently; each cluster's
// loop puts its requests in order.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

// Controller takes requests for clusters and reports on them, wherever their loops run.
type Controller interface {
	Handle(ctx context.Context, cluster string, request Request) (reconciler.Reply, error)
	Report(ctx context.Context, cluster string) (status.Report, error)
}

var (
	// ErrGone means that the process which ran the cluster's loop has stopped, or is not ready yet.
	ErrGone = errors.New("the daemon has stopped")
	// ErrNotLeader means that a request reached no loop, so it is safe to send again.
	ErrNotLeader = errors.New("the cluster's loop is not running here")

	errUnanswered = errors.New("the daemon stopped before it answered; reckon events shows whether the request was recorded")
)

// Request is a request as it is sent to the process that runs the loop.
type Request struct {
	reconciler.Request
	// FileDigest is the digest of the bytes of the request's file.
	FileDigest string `json:"fileDigest,omitempty"`
}

// call asks for the cluster's report if it has no request.
type call struct {
	Cluster string   `json:"cluster"`
	Request *Request `json:"message,omitempty"`
}

func (c call) idempotent() bool {
	return c.Request == nil || slices.Contains([]reconciler.Op{
		"", reconciler.OpSubmit, reconciler.OpReject, reconciler.OpPause, reconciler.OpResume,
		reconciler.OpRetry, reconciler.OpDrain, reconciler.OpUncordon, reconciler.OpIssue, reconciler.OpOpened,
	}, c.Request.Op)
}

type response struct {
	Reply  reconciler.Reply `json:"reply"`
	Report status.Report    `json:"report"`
	Daemon bool             `json:"daemon,omitempty"`

	Error     string `json:"error,omitempty"`
	Gone      bool   `json:"gone,omitempty"`
	NotLeader bool   `json:"notLeader,omitempty"`
	NoCluster bool   `json:"noCluster,omitempty"`
}

// Server is the receiving end of a [Remote].
type Server struct {
	Controller Controller
	// Ready reports whether calls about a cluster may be served yet.
	Ready func(cluster string) bool
	// Daemon is false in a command that runs the loop for a while.
	Daemon bool
	Logger zerolog.Logger
}

// Respond turns the payload of a call into that of its response.
func (s Server) Respond(ctx context.Context, payload []byte) []byte {
	var c call
	var result response
	err := json.Unmarshal(payload, &c)
	switch {
	case err != nil:
	case !s.Ready(c.Cluster):
		err = ErrNotLeader
	case c.Request == nil:
		result.Report, err = s.Controller.Report(ctx, c.Cluster)
	default:
		result.Reply, err = s.Controller.Handle(ctx, c.Cluster, *c.Request)
	}
	if err != nil {
		result = response{
			Error: err.Error(), Gone: errors.Is(err, ErrGone), NotLeader: errors.Is(err, ErrNotLeader), NoCluster: errors.Is(err, store.ErrNoCluster),
		}
	}
	result.Daemon = s.Daemon
	if payload, err = json.Marshal(result); err != nil {
		s.Logger.Warn().Err(err).Msg("a command could not be answered")
	}
	return payload
}

// send returns ErrNotLeader if the call reached no loop, and ErrGone if it may have.
func (c call) send(ctx context.Context, s *store.Store, to store.LeaseID) (result response, _ error) {
	payload, err := json.Marshal(c)
	if err == nil {
		payload, err = s.Call(ctx, to, payload)
	}
	if err == nil {
		err = json.Unmarshal(payload, &result)
	}
	switch {
	case errors.Is(err, store.ErrNoDaemon), result.NotLeader:
		err = ErrNotLeader
	case errors.Is(err, store.ErrNoAnswer), result.Gone:
		err = ErrGone
	case result.NoCluster:
		err = store.ErrNoCluster
	case result.Error != "":
		err = errors.New(result.Error)
	}
	return result, err
}

// CheckLog fails unless the cluster has a log that opens. A submitted file creates it.
func CheckLog(ctx context.Context, s *store.Store, cluster string, op reconciler.Op) (err error) {
	if op == reconciler.OpSubmit {
		_, err = s.CreateLog(ctx, cluster)
	} else {
		_, err = s.Log(ctx, cluster)
	}
	return err
}
