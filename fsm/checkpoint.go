package fsm

import (
	"errors"
	"fmt"
	"reflect"
	"weak"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Replayer folds a log, and can leave off at a checkpoint and go on from one.
//
// Only a state that nothing but the log has changed may become a checkpoint. The
// loop's own also holds what it has observed and not recorded.
type Replayer struct {
	State *State

	specs SpecSource
	// digests says where each spec was read from, and keeps none of them in memory.
	digests map[weak.Pointer[config.Cluster]]Digest
}

// NewReplayer returns one that is at the beginning of a log.
func NewReplayer(cluster string, specs SpecSource) *Replayer {
	return &Replayer{State: NewState(cluster), specs: specs, digests: map[weak.Pointer[config.Cluster]]Digest{}}
}

// Fold is [State.Fold].
func (r *Replayer) Fold(event events.Event) error { return r.State.Fold(event, r.readSpec) }

func (r *Replayer) readSpec(digest Digest) (*config.Cluster, error) {
	spec, err := r.specs(digest)
	r.digests[weak.Make(spec)] = digest
	return spec, err
}

// Checkpoint encodes the state, for this build of reckon alone. It has only the digest of each
// spec. It must be sealed all the same, since each host has its own entry of one, with its variables.
func (r *Replayer) Checkpoint() ([]byte, error) {
	c := &codec{replayer: r, numbers: map[reference]uint64{}}
	c.value(reflect.ValueOf(r.State).Elem())
	return c.data, c.err
}

// Resume replaces the state with that of a checkpoint. After an error, the state is as it was.
func (r *Replayer) Resume(checkpoint []byte) error {
	state, c := new(State), &codec{replayer: r, decoding: true, data: checkpoint}
	c.value(reflect.ValueOf(state).Elem())
	if c.require(len(c.data) == 0); c.err != nil {
		return fmt.Errorf("read a checkpoint: %w", c.err)
	}
	r.State = state
	return nil
}

// spec stands for a spec by its digest.
func (c *codec) spec(spec **config.Cluster) {
	digest, known := c.replayer.digests[weak.Make(*spec)]
	digest = Digest(c.bytes([]byte(digest)))
	switch {
	case c.err != nil:
	case c.decoding:
		*spec, c.err = c.replayer.readSpec(digest)
	case !known:
		c.err = errors.New("the state has a spec that is not from the log")
	}
}

// fact takes a fact's Go type from the type of its event.
func (c *codec) fact(fact *Fact) {
	var kind events.Type
	if *fact != nil {
		kind, _ = (*fact).about()
	}
	blank := newFact(events.Type(c.bytes([]byte(kind))))
	if c.decoding {
		*fact = blank
	}
	if c.require(blank != nil && reflect.TypeOf(blank) == reflect.TypeOf(*fact)); c.err == nil {
		c.value(reflect.ValueOf(*fact).Elem())
	}
}
