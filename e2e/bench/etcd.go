package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

// settleTime is a little more than etcd's members must have been connected for before it admits or removes one.
const settleTime = 6 * time.Second

// builder takes a site's hosts to a cluster, and returns how long that took.
type builder func(*site, context.Context, cluster) (time.Duration, error)

func byScript(name string) builder {
	return func(s *site, ctx context.Context, c cluster) (time.Duration, error) { return s.script(ctx, name, c) }
}

func benchFounding(ctx context.Context, b *bench) ([]row, error) {
	found := func(build builder) contender {
		return func(s *site) (time.Duration, error) { return s.buildEtcd(ctx, build, etcdOn(s.lab.Hosts())) }
	}
	ours, theirs, err := b.race(ctx, "found", 5, 3, found((*site).apply), found(byScript("found.sh")))
	if err != nil {
		return nil, err
	}
	return []row{compared("bare hosts to three etcd members"+b.distance(), ours, theirs, 1.5)}, nil
}

func benchGrowth(ctx context.Context, b *bench) ([]row, error) {
	grow := func(found, add builder) contender {
		return func(s *site) (time.Duration, error) {
			if _, err := s.buildEtcd(ctx, found, etcdOn(s.lab.Hosts()[:3])); err != nil {
				return 0, err
			}
			if err := pause(ctx, settleTime); err != nil {
				return 0, err
			}
			return s.buildEtcd(ctx, add, etcdOn(s.lab.Hosts()))
		}
	}
	ours, theirs, err := b.race(ctx, "grow", 5, 5, grow((*site).apply, (*site).apply), grow(byScript("found.sh"), byScript("grow.sh")))
	if err != nil {
		return nil, err
	}
	return []row{compared("three etcd members to five"+b.distance(), ours, theirs, 1.5)}, nil
}

// fromAfar runs a benchmark with a round trip of 100 ms to the hosts, for reckon and its baseline alike.
func fromAfar(run func(context.Context, *bench) ([]row, error)) func(context.Context, *bench) ([]row, error) {
	return func(ctx context.Context, b *bench) ([]row, error) {
		far := *b
		far.roundTrip, far.runs = 100*time.Millisecond, b.times(3)
		return run(ctx, &far)
	}
}

func (b *bench) distance() string {
	if b.roundTrip == 0 {
		return ""
	}
	return ", at a round trip of " + b.roundTrip.String()
}

func etcdOn(members []*lab.Host) cluster {
	return cluster{name: "bench", etcd: etcdVersion, members: members}
}

// buildEtcd times a builder between warming the cache and checking the result.
func (s *site) buildEtcd(ctx context.Context, build builder, c cluster) (_ time.Duration, err error) {
	if c.mirror, err = lab.Mirror(ctx, os.Stderr, c.etcd); err != nil {
		return 0, err
	}
	if err := s.warm(ctx, c); err != nil {
		return 0, err
	}
	took, err := build(s, ctx, c)
	if err != nil {
		return 0, err
	}
	return took, checkMembers(ctx, c)
}

// etcdctl is how root asks a member on its own host, whoever set it up.
const etcdctl = "cd /etc/etcd/pki; etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert client.crt --key client.key "

// memberStatus is an entry of "etcdctl endpoint status".
type memberStatus struct {
	Endpoint string
	Status   struct {
		Header struct {
			Member uint64 `json:"member_id"`
		}
		Leader    uint64
		Version   string
		IsLearner bool
	}
}

// statusOf returns the status of each of the cluster's hosts, which must be all the members that there are.
func statusOf(ctx context.Context, c cluster) (map[*lab.Host]memberStatus, error) {
	output, err := c.members[0].Run(ctx, etcdctl+"endpoint status --cluster --write-out json")
	if err != nil {
		return nil, err
	}
	var listed []memberStatus
	if err := json.Unmarshal([]byte(output), &listed); err != nil {
		return nil, err
	}
	statuses := map[*lab.Host]memberStatus{}
	for _, h := range c.members {
		for _, status := range listed {
			if status.Endpoint == clientURL(h) {
				statuses[h] = status
			}
		}
	}
	if len(statuses) != len(c.members) || len(listed) != len(c.members) {
		return nil, fmt.Errorf("the members should be %s, and are: %s", strings.Join(addressesOf(c.members), ", "), output)
	}
	return statuses, nil
}

func clientURL(h *lab.Host) string { return "https://" + h.Address().String() + ":2379" }

// checkMembers makes sure that each member votes, runs the version, and answers a linearizable read over TLS.
func checkMembers(ctx context.Context, c cluster) error {
	statuses, err := statusOf(ctx, c)
	if err != nil {
		return err
	}
	for h, member := range statuses {
		if member.Status.IsLearner || member.Status.Version != c.etcd {
			return fmt.Errorf("%s should be a voter of version %s, and says %+v", h.Name(), c.etcd, member.Status)
		}
	}
	_, err = c.members[0].Run(ctx, etcdctl+"endpoint health --cluster")
	return err
}
