package web

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener whose connections have no buffers, and keep a test's own time.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

// serve returns the way to connect to a new server, and send it something.
func serve(t *testing.T) (send func(string) net.Conn) {
	listener := make(pipes)
	server := NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	go server.Serve(listener) //nolint:errcheck // It ends with the test.
	t.Cleanup(func() { _ = server.Close() })
	return func(request string) net.Conn {
		near, far := net.Pipe()
		listener <- far
		_, _ = io.WriteString(near, request)
		synctest.Wait()
		return near
	}
}

const wholeRequest = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"

var stalls = map[string]string{
	"before its request":   "",
	"in the header":        "GET /healthz HT",
	"in the body":          "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\nhalf",
	"instead of listening": wholeRequest,
}

// dropped does not read, which would end a stall.
func dropped(conn net.Conn) bool {
	_ = conn.SetWriteDeadline(time.Now())
	_, err := conn.Write(nil)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

func wantAnswer(t *testing.T, conn net.Conn) {
	t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "ok" {
		t.Fatalf("the answer is %q: %v", body, err)
	}
}

func TestClientThatStallsIsDropped(t *testing.T) {
	for where, request := range stalls {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conn := serve(t)(request)
				if dropped(conn) {
					t.Fatal("it is given no time")
				}
				if time.Sleep(10 * time.Minute); !dropped(conn) {
					t.Error("it is still connected")
				}
			})
		})
	}
}

func TestStalledClientsGiveWayToOneThatAsks(t *testing.T) {
	for where, request := range stalls {
		t.Run(where, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				send := serve(t)
				page := send(wholeRequest)
				wantAnswer(t, page)
				var crowd []net.Conn
				for i := range 2 * maxConnections {
					if crowd = append(crowd, send(request)); i%100 == 0 {
						_, _ = io.WriteString(page, wholeRequest)
						wantAnswer(t, page)
					}
				}
				wantAnswer(t, send(wholeRequest))
				connected := 0
				for _, conn := range crowd {
					if !dropped(conn) {
						connected++
					}
				}
				if connected != maxConnections-2 {
					t.Errorf("%d are connected", connected)
				}
			})
		})
	}
}
