package live

import (
	"cmp"
	"context"
	"fmt"
)

// compact reads the history after the gate, which checks the sampled write while there is still a record of it.
func (j job) compact(ctx context.Context) error {
	if err := j.passGate(ctx); err != nil {
		return err
	}
	asking, client, hangUp, err := j.connect(ctx, j.Mandate, j.runner)
	if err != nil {
		return err
	}
	defer hangUp()
	revision, err := within(asking, func(ctx context.Context) (int64, error) {
		first, last, err := client.History(ctx)
		return j.CompactsTo(first, last), err
	})
	if err != nil {
		return fmt.Errorf("ask etcd for its history: %w", cmp.Or(context.Cause(asking), err))
	}
	return j.run(ctx, j.layout.Compact(revision))
}
