package ssh

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
)

//go:embed stream.sh
var streamScript string

const (
	// heartbeat is well within the minute that stream.sh waits for one.
	heartbeat   = 10 * time.Second
	longestLine = 64 << 10
)

// Stream runs a script as [Client.Run] does, and calls handle for each line of its output as soon as that
// is printed. A line has no line break, and is cut at 64 KiB. A call that is under way when Stream returns may finish later.
//
// The script and its children end on the host when Stream returns, or a minute after the connection has fallen silent.
func (c *Client) Stream(ctx context.Context, script string, handle func(line string) error) (Result, error) {
	return c.asRoot(ctx, script, func(s *session) (Result, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		mark := rand.Text()
		stderr := make(chan frame, 1)
		go func() { stderr <- s.stderr.frame(mark, nil) }()
		go func() {
			s.say(envelope(mark, "reckon_script="+shellescape.Quote(script)+"\n"+streamScript, restOfInput))
			for {
				select {
				case <-time.After(heartbeat):
					s.say("\n")
				case <-ctx.Done():
					return
				}
			}
		}()
		return await(ctx, func() (Result, error) {
			status, err := s.stdout.lines(mark, handle)
			if err != nil {
				return Result{}, err
			}
			exit, err := strconv.Atoi(status)
			diagnostics := <-stderr
			if err != nil {
				failure := s.cutOff()
				failure.Sent = true
				return Result{}, failure
			}
			return Result{Stderr: diagnostics.output, Exit: exit}, nil
		})
	})
}

// lines is [stream.frame] line by line. The status is empty unless the script was seen to end.
func (s *stream) lines(mark string, handle func(string) error) (status string, _ error) {
	s.until(mark + ":begin\n")
	reader := bufio.NewReaderSize(io.MultiReader(strings.NewReader(string(s.pending)), s.source), longestLine)
	for cut := false; ; {
		part, more, err := reader.ReadLine()
		if err != nil {
			return "", nil // The missing status says so.
		}
		line, status, ended := strings.Cut(string(part), mark+":end ")
		if !cut && (!ended || line != "") {
			if err := handle(line); err != nil {
				return "", fmt.Errorf("pass on a script's output: %w", err)
			}
		}
		if cut = more; ended {
			return status, nil
		}
	}
}
