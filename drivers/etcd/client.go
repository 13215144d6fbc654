package etcd

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
)

// Dialer opens a connection to an address, as seen from the member's host.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

// Client asks one member, and never another in its place. Every call waits
// for the member until its context ends, so give it a deadline.
type Client struct {
	etcd     *clientv3.Client
	endpoint string
}

// NewClient returns a client of the member at a host and port. It does not wait for a connection.
func NewClient(address string, dial Dialer, credentials *tls.Config) (*Client, error) {
	return NewClientAt("https://"+address, dial, credentials)
}

// NewClientAt is [NewClient] for a URL.
func NewClientAt(endpoint string, dial Dialer, credentials *tls.Config) (*Client, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints: []string{endpoint},
		TLS:       credentials,
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(dial),
			grpc.WithNoProxy(),
			// TLS has buffers of its own. The windows are left to gRPC, which fits them to the link: with a
			// large fixed one, a single big value would keep a slow SSH connection busy for seconds.
			grpc.WithReadBufferSize(0), grpc.WithWriteBufferSize(2 << 10),
			// A member that is starting should be noticed at once, not after gRPC's second.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second},
				MinConnectTimeout: 20 * time.Second,
			}),
		},
	})
	if err != nil {
		return nil, err
	}
	return &Client{client, endpoint}, nil
}

// Connected reports whether it has a connection that has not been seen to fail.
func (c *Client) Connected() bool { return c.etcd.ActiveConnection().GetState() == connectivity.Ready }

// Close ends the connection.
func (c *Client) Close() { _ = c.etcd.Close() } // it fails only if it was closed already

// Status is what a member says of itself. It needs no quorum, and a learner answers too.
type Status struct {
	Cluster, Member uint64
	// Leader is 0 while the member knows of none.
	Leader             uint64
	Version            string
	Learner            bool
	Committed, Applied uint64
	// Revision is that of its keys, and Term that of the last entry which it has applied.
	Revision int64
	Term     uint64
	// DBSize is the size of its database file, and DBInUse what defragmenting would leave of that.
	DBSize, DBInUse int64
	// Storage is the version of its data's format. Before 3.6 it is empty.
	Storage string
	// Alarms are those that are raised in the cluster, sorted, and Corrupt the members that CORRUPT is raised for.
	Alarms  []string
	Corrupt []uint64
}

// Status asks the member about itself.
func (c *Client) Status(ctx context.Context) (Status, error) {
	// Client.Status would dial a second connection.
	maintenance := clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(c.etcd, c.etcd.ActiveConnection()), c.etcd)
	answer, err := maintenance.Status(ctx, c.endpoint)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Cluster: answer.Header.ClusterId, Member: answer.Header.MemberId, Leader: answer.Leader, Version: answer.Version, Storage: answer.StorageVersion,
		Learner: answer.IsLearner, Committed: answer.RaftIndex, Applied: answer.RaftAppliedIndex, DBSize: answer.DbSize, DBInUse: answer.DbSizeInUse,
		Revision: answer.Header.Revision, Term: answer.RaftTerm,
	}
	for _, text := range answer.Errors {
		if alarm := alarmPattern.FindStringSubmatch(text); alarm != nil {
			status.Alarms = append(status.Alarms, alarm[2])
			if member, err := strconv.ParseUint(alarm[1], 10, 64); err == nil && alarm[2] == "CORRUPT" {
				status.Corrupt = append(status.Corrupt, member)
			}
		}
	}
	slices.Sort(status.Alarms)
	slices.Sort(status.Corrupt)
	status.Alarms = slices.Compact(status.Alarms)
	return status, nil
}

// alarmPattern matches an alarm among a member's errors. It names no member if the leader cannot tell which is at fault.
var alarmPattern = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*(CORRUPT|NOSPACE)`)

// Member is an entry of the member list.
type Member struct {
	ID uint64
	// PeerURL joins the URLs with commas, if there are several.
	PeerURL string
	Learner bool
	// Started says that it has run and told the others its client URLs.
	Started bool
}

// Members reads the member list, sorted by id. The read is linearizable, so an
// answer also proves that the member is in touch with a quorum.
func (c *Client) Members(ctx context.Context) (members []Member, _ error) {
	answer, err := c.etcd.MemberList(ctx)
	if err != nil {
		return nil, err
	}
	for _, member := range answer.Members {
		members = append(members, Member{member.ID, strings.Join(member.PeerURLs, ","), member.IsLearner, len(member.ClientURLs) > 0})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}

// Snapshot writes the member's database as "etcdctl snapshot save" would.
func (c *Client) Snapshot(ctx context.Context, to io.Writer) error {
	content, err := c.etcd.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}

// MoveLeader has the member, which must be the leader, hand over to another.
func (c *Client) MoveLeader(ctx context.Context, to uint64) error {
	_, err := c.etcd.MoveLeader(ctx, to)
	return err
}
