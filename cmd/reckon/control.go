package main

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// controller is how a command steers and sees a cluster, wherever its loop runs.
type controller interface {
	handle(ctx context.Context, cluster string, message message) (reconciler.Reply, error)
	report(ctx context.Context, cluster string) (plan.Report, error)
}

// errGone means that the process which held the state folder has stopped, or is not ready yet.
var errGone = errors.New("the daemon has stopped")

// message is a request as it travels to the process that holds the state folder.
type message struct {
	reconciler.Request
	// FileDigest is that of the bytes of the request's file.
	FileDigest string `json:"fileDigest,omitempty"`
}

type answer struct {
	Reply  reconciler.Reply `json:"reply"`
	Report plan.Report      `json:"report"`

	// Daemon says that the answer is a daemon's, and not a command's that acts for a while.
	Daemon bool `json:"daemon,omitempty"`

	Error     string `json:"error,omitempty"`
	Gone      bool   `json:"gone,omitempty"`
	NoCluster bool   `json:"noCluster,omitempty"`
}

// A message goes to controlPrefix + cluster. An empty one asks for the report.
const controlPrefix = "reckon-control."

// listen answers other processes' commands for as long as the keeper runs.
func (k *keeper) listen() error {
	_, err := k.store.Conn().Subscribe(controlPrefix+">", func(request *nats.Msg) {
		go func() {
			result, err := k.answer(strings.TrimPrefix(request.Subject, controlPrefix), request.Data)
			if err != nil {
				result = answer{Error: err.Error(), Gone: errors.Is(err, errGone), NoCluster: errors.Is(err, store.ErrNoCluster)}
			}
			result.Daemon = k.only == ""
			encoded, err := json.Marshal(result)
			if err == nil {
				err = request.Respond(encoded)
			}
			if err != nil && k.ctx.Err() == nil {
				k.logger.Warn().Err(err).Msg("a command could not be answered")
			}
		}()
	})
	return err
}

func (k *keeper) answer(cluster string, data []byte) (result answer, err error) {
	if len(data) == 0 {
		result.Report, err = k.report(k.ctx, cluster)
		return result, err
	}
	var request message
	if err = json.Unmarshal(data, &request); err == nil {
		result.Reply, err = k.handle(k.ctx, cluster, request)
	}
	return result, err
}

// remote reaches the keeper in another process.
type remote struct{ store *store.Store }

func (r remote) handle(ctx context.Context, cluster string, message message) (reconciler.Reply, error) {
	data, err := json.Marshal(message)
	if err != nil {
		return reconciler.Reply{}, err
	}
	result, err := r.call(ctx, cluster, data)
	return result.Reply, err
}

func (r remote) report(ctx context.Context, cluster string) (plan.Report, error) {
	result, err := r.call(ctx, cluster, nil)
	return result.Report, err
}

func (r remote) call(ctx context.Context, cluster string, data []byte) (answer, error) {
	var result answer
	response, err := r.store.Conn().RequestWithContext(ctx, controlPrefix+cluster, data)
	if errors.Is(err, nats.ErrNoResponders) || err != nil && hungUp(ctx, r.store) {
		return result, errGone
	}
	if err == nil {
		err = json.Unmarshal(response.Data, &result)
	}
	switch {
	case err != nil:
	case result.Gone:
		err = errGone
	case result.NoCluster:
		err = store.ErrNoCluster
	case result.Error != "":
		err = errors.New(result.Error)
	}
	return result, err
}

// hungUp reports whether a failure was the end of the connection, which a
// write can run into a moment before the client has noticed.
func hungUp(ctx context.Context, s *store.Store) bool {
	select {
	case <-s.Done():
		return true
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return false
}

// offline works on the log of a state folder that this process holds, with no loop running.
type offline struct {
	settings config.Settings
	store    *store.Store
}

func (o offline) handle(ctx context.Context, cluster string, message message) (reconciler.Reply, error) {
	log, err := o.store.Log(ctx, cluster)
	if err != nil {
		return reconciler.Reply{}, err
	}
	world := live.New(log, o.settings)
	defer world.Close()
	return reconciler.Record(ctx, cluster, log, world, message.Request)
}

func (o offline) report(ctx context.Context, cluster string) (plan.Report, error) {
	log, err := o.store.Log(ctx, cluster)
	if err != nil {
		return plan.Report{}, err
	}
	return reconciler.Describe(ctx, cluster, log)
}
