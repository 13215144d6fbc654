package recovery

import (
	"bytes"
	"context"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/reckon/reckon/drivers/etcd"
)

// A batch is one transaction, well within etcd's default limits of 128 operations and 1.5 MiB.
const batchKeys, batchBytes = 32, 256 << 10

// Keys writes plain keys back. One that had a lease gets it again, with its whole TTL if it has ended since, and so still expires.
func Keys(ctx context.Context, client *etcd.Client, source Source, ttls map[int64]int64, options Options) error {
	var batch []*mvccpb.KeyValue
	size := 0
	flush := func() error {
		defer func() { batch, size = nil, 0 }()
		return recoverBatch(ctx, client, batch, ttls, options)
	}
	err := source(func(kv *mvccpb.KeyValue) (err error) {
		if len(batch) == batchKeys || size+len(kv.Key)+len(kv.Value) > batchBytes {
			err = flush()
		}
		batch, size = append(batch, kv), size+len(kv.Key)+len(kv.Value)
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}

func recoverBatch(ctx context.Context, client *etcd.Client, batch []*mvccpb.KeyValue, ttls map[int64]int64, options Options) error {
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	present, err := client.ReadAll(ctx, batch)
	if err != nil {
		return err
	}
	var writes []etcd.Write
	for i, kv := range batch {
		if present[i] == nil || options.Overwrite && !bytes.Equal(present[i].Value, kv.Value) {
			writes = append(writes, etcd.Write{KeyValue: kv, Replaces: present[i].GetModRevision(), TTL: ttls[kv.Lease]})
		} else {
			options.Report(Step{Name: string(kv.Key), Action: Keep})
		}
	}
	var overtaken []bool
	if !options.DryRun {
		if overtaken, err = client.WriteAll(ctx, writes); err != nil {
			return err
		}
	}
	for i, write := range writes {
		step := Step{Name: string(write.Key), Action: Create}
		if overtaken != nil && overtaken[i] {
			step.Action = Keep
		} else if write.Replaces != 0 {
			step.Action = Overwrite
		}
		options.Report(step)
	}
	return nil
}
