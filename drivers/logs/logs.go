// Package logs reads a host's service logs and facts. It changes nothing and
// takes no lock, so it holds up no action, and works on a host that another log has claimed.
package logs

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/ssh"
)

var (
	//go:embed logs.sh
	logsScript string
	//go:embed facts.sh
	factsScript string
)

// Source says where a service logs. With both a unit and a pod, the host's manifests decide.
type Source struct {
	Unit string
	// Pod is a static pod of the Node, whose kubelet keeps the logs in the folder PodLogs.
	Pod, Node, PodLogs string
}

// Range says how much of a log to read. Its zero value is all that there is.
type Range struct {
	// Since is compared with the host's clock.
	Since time.Time
	// Lines is how many to take from the end of the journal, or of each of a container's files.
	Lines int
	// Bytes is how many to take from the end of it all. It rules out Follow.
	Bytes  int
	Follow bool
}

// Read calls handle for each line, as [ssh.Client.Stream] does. The lines may hold any bytes.
func Read(ctx context.Context, remote *ssh.Client, source Source, part Range, handle func(line string) error) error {
	return stream(ctx, remote, script(source, part), since(part.Since, handle))
}

// Facts is [Read] for a description of the host.
func Facts(ctx context.Context, remote *ssh.Client, handle func(line string) error) error {
	return stream(ctx, remote, factsScript, handle)
}

func script(source Source, part Range) string {
	limit := func(count int) string {
		if count == 0 {
			return ""
		}
		return strconv.Itoa(count)
	}
	quote := shellescape.Quote
	return fmt.Sprintf("unit=%s pod=%s node=%s pod_logs=%s since=%d lines=%s bytes=%s follow=%s\n%s",
		quote(source.Unit), quote(source.Pod), quote(source.Node), quote(source.PodLogs),
		max(0, part.Since.Unix()), limit(part.Lines), limit(part.Bytes), host.Flag(part.Follow), logsScript)
}

func stream(ctx context.Context, remote *ssh.Client, script string, handle func(string) error) error {
	result, err := remote.Stream(ctx, script, handle)
	if err == nil && result.Exit != 0 {
		return &host.ScriptError{Exit: result.Exit, Output: strings.TrimSpace(string(result.Stderr[max(0, len(result.Stderr)-1024):]))}
	}
	return err
}

// since leaves out the entries from before a time, and the heading of a run that has no others. An indented line belongs to the entry before it.
func since(start time.Time, handle func(string) error) func(string) error {
	early, heading := false, ""
	return func(line string) error {
		if strings.HasPrefix(line, "-- run ") && !start.IsZero() {
			heading = line
			return nil
		}
		if !strings.HasPrefix(line, " ") {
			stamp, ok := Time(line)
			early = ok && stamp.Before(start)
		}
		if early {
			return nil
		}
		if heading != "" {
			if err := handle(heading); err != nil {
				return err
			}
			heading = ""
		}
		return handle(line)
	}
}

// Time returns the time that a line begins with, if it does.
func Time(line string) (time.Time, bool) {
	word, _, _ := strings.Cut(line, " ")
	stamp, err := time.Parse(time.RFC3339, word)
	if err != nil {
		stamp, err = time.Parse("2006-01-02T15:04:05Z0700", word) // as older versions of journalctl have it
	}
	return stamp, err == nil
}
