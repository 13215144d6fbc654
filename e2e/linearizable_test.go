package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// access is a read or a write of one key. Every write has a value of its own.
type access struct {
	key, value string
	write      bool
}

// registers is what etcd promises: each key acts as one copy would.
var registers = porcupine.Model{
	Partition: func(history []porcupine.Operation) (byKey [][]porcupine.Operation) {
		index := map[string]int{}
		for _, operation := range history {
			key := operation.Input.(access).key
			if _, seen := index[key]; !seen {
				index[key], byKey = len(byKey), append(byKey, nil)
			}
			byKey[index[key]] = append(byKey[index[key]], operation)
		}
		return byKey
	},
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		a := input.(access)
		return a.write || a.value == state, a.value
	},
}

// history is what some clients did.
type history struct {
	began time.Time
	count atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
	// unsure holds the writes that failed, and so may take effect at any later time.
	unsure []porcupine.Operation
}

func (h *history) run(ctx context.Context, id int, client *clientv3.Client) {
	for i := 0; ctx.Err() == nil; i++ {
		a := access{key: fmt.Sprint("register/", i%3), write: (i+id)%2 == 0}
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		call := time.Since(h.began)
		var err error
		if a.write {
			a.value = fmt.Sprint(id, "-", i)
			_, err = client.Put(attempt, a.key, a.value)
		} else if response, failure := client.Get(attempt, a.key); failure != nil {
			err = failure
		} else if len(response.Kvs) > 0 {
			a.value = string(response.Kvs[0].Value)
		}
		operation := porcupine.Operation{ClientId: id, Input: a, Call: int64(call), Return: int64(time.Since(h.began))}
		cancel()

		h.mu.Lock()
		if err == nil {
			h.operations = append(h.operations, operation)
			h.count.Add(1)
		} else if a.write {
			h.unsure = append(h.unsure, operation)
		}
		h.mu.Unlock()
		time.Sleep(30 * time.Millisecond)
	}
}

// complete returns the history to check. A failed write that nobody read fits
// after everything else, so only those that were read need a place.
func (h *history) complete() []porcupine.Operation {
	all := slices.Clone(h.operations)
	for _, write := range h.unsure {
		if slices.ContainsFunc(h.operations, func(read porcupine.Operation) bool { return read.Input.(access).value == write.Input.(access).value }) {
			write.Return = int64(time.Since(h.began))
			all = append(all, write)
		}
	}
	return all
}

func TestSoakHistoryStaysLinearizableThroughChangesAndFaults(t *testing.T) {
	r := newRig(t, 5)
	r.members(1, 2, 3).save().serve(observeOften...)
	r.wait()

	// A client for each host, so that a member that is cut off or removed is still asked.
	h := &history{began: time.Now()}
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	env := r.env()
	for i := 1; i <= 5; i++ {
		client := r.client(r.at(env, i))
		clients.Go(func() { h.run(ctx, i, client) })
	}
	progress := func() {
		before := h.count.Load()
		r.eventually("the clients to get through", func() bool { return h.count.Load() > before+50 })
	}
	// Clients still reach a member that is walled off from its peers, which is when a stale read would come.
	const wall = `nft add table inet wall
		for hook in input output; do
			nft add chain inet wall $hook "{ type filter hook $hook priority 0; }"
			nft add rule inet wall $hook tcp dport 2380 drop
			nft add rule inet wall $hook tcp sport 2380 drop
		done`

	for range 5 {
		// Grow, and lose the leader's power on the way.
		leader := r.host(r.hostNamed(r.leader()))
		r.members(1, 2, 3, 4, 5).save()
		r.eventually("a joiner", func() bool { s := r.status(); return s.member("h4").ID != "" || s.member("h5").ID != "" })
		r.check(leader.Stop())
		progress()
		r.check(leader.Start())
		r.wait()

		// Shrink, with the leader walled off and another host cut off.
		walled := r.hostNamed(r.leader())
		cut := walled%5 + 1
		r.sh(walled, wall)
		r.members(3, 4, 5).save()
		progress()
		r.sh(walled, "nft delete table inet wall")
		r.check(r.host(cut).Cut())
		progress()
		r.check(r.host(cut).Heal())
		r.wait()

		// Replace two of three.
		r.members(1, 2, 3).apply("--yes")
		progress()
	}
	r.healthy(1, 2, 3)
	stop()
	clients.Wait()

	all := h.complete()
	t.Logf("%d operations; %d writes failed, of which %d took effect", len(all), len(h.unsure), len(all)-len(h.operations))
	if verdict := porcupine.CheckOperationsTimeout(registers, all, patience); verdict != porcupine.Ok {
		t.Fatalf("the history is %s", verdict)
	}

	// The same check must refuse a read, at the very end, of the first value written.
	first := all[slices.IndexFunc(all, func(o porcupine.Operation) bool { return o.Input.(access).write })].Input.(access)
	end := int64(time.Since(h.began))
	stale := porcupine.Operation{Input: access{key: first.key, value: first.value}, Call: end, Return: end + 1}
	if verdict := porcupine.CheckOperationsTimeout(registers, append(all, stale), patience); verdict != porcupine.Illegal {
		t.Fatalf("a history with a stale read is %s", verdict)
	}
}
