package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/reckon/reckon/e2e/lab"
)

const (
	// electionTimeout is etcd's default, which the clusters here keep.
	electionTimeout = time.Second
	tryTime         = 100 * time.Millisecond
	writtenKey      = "bench"
)

// disruptions are edits of the file, which one cluster goes through in this order.
var disruptions = []struct {
	name string
	edit func(c *cluster, leader *lab.Host)
}{
	{"an upgrade", func(c *cluster, _ *lab.Host) { c.etcd = etcdVersion }},
	{"a rolling restart", func(c *cluster, _ *lab.Host) { c.etcdArgs = `quota-backend-bytes: "4294967296"` }},
	{"the leader's removal", func(c *cluster, leader *lab.Host) {
		c.members = slices.DeleteFunc(slices.Clone(c.members), func(h *lab.Host) bool { return h == leader })
	}},
}

func benchGaps(ctx context.Context, b *bench) ([]row, error) {
	gaps := make([][]time.Duration, len(disruptions))
	for run := range b.times(5) {
		if err := b.onSite(ctx, 3, func(s *site) error {
			c := etcdOn(s.lab.Hosts())
			c.etcd = olderEtcdVersion
			if _, err := s.buildEtcd(ctx, (*site).apply, c); err != nil {
				return err
			}
			for i, disruption := range disruptions {
				gap, err := s.disrupt(ctx, &c, disruption.edit)
				if err != nil {
					return fmt.Errorf("%s: %w", disruption.name, err)
				}
				progressf("gaps %d: the longest in %s was %d ms", run+1, disruption.name, gap.Milliseconds())
				gaps[i] = append(gaps[i], gap)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	var rows []row
	for i, disruption := range disruptions {
		rows = append(rows, bounded("longest gap between writes in "+disruption.name, 1000*median(gaps[i]).Seconds(), 1000*electionTimeout.Seconds()/2, "%.0f ms"))
	}
	return rows, nil
}

// disrupt applies an edit to a settled cluster under writes, and returns the longest gap between two that were acknowledged.
func (s *site) disrupt(ctx context.Context, c *cluster, edit func(*cluster, *lab.Host)) (time.Duration, error) {
	if err := pause(ctx, settleTime); err != nil {
		return 0, err
	}
	leader, err := leaderOf(ctx, *c)
	if err != nil {
		return 0, err
	}
	client, err := s.connect(ctx, *c)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	if _, err := client.Put(ctx, writtenKey, "0"); err != nil {
		return 0, err
	}
	edit(c, leader)
	var gap time.Duration
	_, err = s.buildEtcd(ctx, func(s *site, ctx context.Context, c cluster) (took time.Duration, err error) {
		var applyErr error
		applied := make(chan struct{})
		go func() {
			defer close(applied)
			took, applyErr = s.apply(ctx, c)
		}()
		gap, err = writeUntil(ctx, client, applied)
		<-applied
		return took, errors.Join(applyErr, err)
	}, *c)
	return gap, err
}

func leaderOf(ctx context.Context, c cluster) (*lab.Host, error) {
	statuses, err := statusOf(ctx, c)
	for h, member := range statuses {
		if member.Status.Leader == member.Status.Header.Member {
			return h, nil
		}
	}
	return nil, errors.Join(errors.New("no member is seen to lead"), err)
}

// connect returns etcd's own client, with every member as an endpoint and a certificate from "reckon env".
func (s *site) connect(ctx context.Context, c cluster) (*clientv3.Client, error) {
	var env map[string]string
	if err := s.ask(ctx, &env, "env"); err != nil {
		return nil, err
	}
	credentials, err := transport.TLSInfo{CertFile: env["ETCDCTL_CERT"], KeyFile: env["ETCDCTL_KEY"], TrustedCAFile: env["ETCDCTL_CACERT"]}.ClientConfig()
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, address string) (net.Conn, error) { return s.lab.Dial(ctx, "tcp", address) }
	settings := clientv3.Config{TLS: credentials, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial), grpc.WithNoProxy()}}
	for _, h := range c.members {
		settings.Endpoints = append(settings.Endpoints, clientURL(h))
	}
	return clientv3.New(settings)
}

// writeUntil writes a count, one write after the other, and ends with the first that is acknowledged after done.
func writeUntil(ctx context.Context, client *clientv3.Client, done <-chan struct{}) (longest time.Duration, _ error) {
	last := time.Now()
	for count := 1; ctx.Err() == nil; count++ {
		try, cancel := context.WithTimeout(ctx, tryTime)
		answer, err := client.Put(try, writtenKey, strconv.Itoa(count))
		cancel()
		if err != nil {
			if time.Since(last) > time.Minute {
				return 0, fmt.Errorf("etcd has taken no write for a minute: %w", err)
			}
			continue
		}
		longest, last = max(longest, time.Since(last)), time.Now()
		select {
		case <-done:
			return longest, checkWritten(ctx, client, answer.Header.Revision, strconv.Itoa(count))
		default:
		}
	}
	return 0, ctx.Err()
}

func checkWritten(ctx context.Context, client *clientv3.Client, revision int64, value string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answer, err := client.Get(ctx, writtenKey, clientv3.WithRev(revision))
	if err == nil && (len(answer.Kvs) != 1 || string(answer.Kvs[0].Value) != value) {
		err = fmt.Errorf("the last write was %s, and etcd holds %v", value, answer.Kvs)
	}
	return err
}
