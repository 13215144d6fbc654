package ssh

import (
	"context"
	"errors"
	"net"

	"golang.org/x/sync/semaphore"
)

// maxSessions stays well under sshd's default MaxSessions of 10, because sshd
// frees a session's slot some time after its end.
const maxSessions = 4

// Client is the way to one host.
type Client struct {
	connector *connector
	relays    relays
	sessions  *semaphore.Weighted

	// sudoTurn is held while a sudo password may be on its way, so that
	// commands which start together do not each try a wrong one.
	sudoTurn    *semaphore.Weighted
	sudoRefusal refusal
}

func newClient(pool *Pool, to route) *Client {
	main := newConnector(pool, to)
	return &Client{
		connector: main,
		relays:    relays{main: main},
		sessions:  semaphore.NewWeighted(maxSessions),
		sudoTurn:  semaphore.NewWeighted(1),
	}
}

// Dial opens a TCP connection from the host to the address. It needs no sudo,
// nor that sshd forwards connections, and ctx has no effect on the connection
// once it is returned.
//
// If the host was reached and the address turned it away, the error matches
// [syscall.ECONNREFUSED].
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	if err := checkAddress(address); err != nil {
		return nil, err
	}
	if kept := c.connector.latest(); kept == nil || !kept.alive() || !kept.noForwarding.Load() {
		conn, err := c.connector.tunnel(ctx, address)
		if !errors.Is(err, errProhibited) {
			return conn, err
		}
	}
	return c.relays.dial(ctx, address)
}

// HostKey returns the SHA256 fingerprint of the key that the host showed on the
// latest connection, or nothing if there has been none.
func (c *Client) HostKey() string {
	if conn := c.connector.latest(); conn != nil {
		return conn.hostKey
	}
	return ""
}

// Close ends the connection, fails whatever runs on it, and takes the client
// out of its pool.
func (c *Client) Close() {
	c.connector.pool.drop(c)
	c.connector.cancel()
}

func (c *Client) retry() {
	c.connector.refusal.forget()
	// A user who has since been added to sudo's group is in it only from the next login.
	if conn := c.connector.latest(); c.sudoRefusal.forget() && conn != nil {
		conn.close()
	}
}
