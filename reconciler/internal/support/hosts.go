package support

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sourcegraph/conc/iter"

	"github.com/reckon/reckon/drivers/host"
	"github.com/reckon/reckon/drivers/logs"
	"github.com/reckon/reckon/drivers/ssh"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/live"
)

const (
	hostsAtOnce = 32
	hostTimeout = 45 * time.Second
	// allLogBytes is shared evenly among the logs.
	allLogBytes = 32 << 20
	logBytes    = 1 << 20
	logLines    = 2000
	factsBytes  = 32 << 10
)

// AddHosts adds the facts and logs of the hosts, and returns the names of those of which something is missing.
func (b *Bundle) AddHosts(ctx context.Context, hosts []*fsm.Host, timeout time.Duration) (incomplete []string) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	pool := ssh.NewPool()
	defer pool.Close()
	// Hosts that are known to be down must not use up the time of the others.
	hosts = append(fsm.Where(hosts, (*fsm.Host).Identified), fsm.Where(hosts, func(h *fsm.Host) bool { return !h.Identified() })...)
	count := 0
	for _, h := range hosts {
		count += len(live.LogsOf(b.State, h))
	}
	part := logs.Range{Since: b.since, Lines: logLines, Bytes: min(logBytes, allLogBytes/max(count, 1))}
	read := iter.Mapper[*fsm.Host, map[string]string]{MaxGoroutines: hostsAtOnce}.Map(hosts, func(h **fsm.Host) map[string]string {
		return b.readHost(ctx, live.Remote(pool, *h), *h, part)
	})
	for i, h := range hosts {
		folder := "hosts/" + h.ID.Name
		if b.files[folder+"/observation.json"] != nil {
			folder += "_" + h.ID.Address // It replaces a host of its name, or is replaced.
		}
		b.addJSON(folder+"/observation.json", b.filter.record(plain(h.Observation), "", false))
		for name, text := range read[i] {
			b.files[folder+"/"+name] = []byte(text)
		}
		if read[i]["problems.txt"] != "" {
			incomplete = append(incomplete, h.ID.Name)
		}
	}
	slices.Sort(incomplete)
	return incomplete
}

// readHost returns a host's files, filtered.
func (b *Bundle) readHost(ctx context.Context, remote *ssh.Client, h *fsm.Host, part logs.Range) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, hostTimeout)
	defer cancel()
	defer remote.Close()
	files := map[string]string{}
	// goOn notes a failure, and reports whether the host is worth another question.
	goOn := func(name string, err error) bool {
		var why string
		switch failure, ofSSH := errors.AsType[*ssh.Error](err); {
		case err == nil:
			return true
		case ctx.Err() != nil:
			why = "time ran out; raise --timeout, or choose fewer nodes"
		case ofSSH:
			why = string(failure.Problem) + ": " + b.filter.text(live.Explain(h, err))
		default:
			why = b.filter.text(err.Error())
		}
		files["problems.txt"] += name + ": " + why + "\n"
		return errors.As(err, new(*host.ScriptError))
	}
	lines, err := collect(factsBytes, func(handle func(string) error) error { return logs.Facts(ctx, remote, handle) })
	if len(lines) > 0 {
		files["facts.txt"] = b.filter.lines(lines, false)
	}
	if !goOn("facts", err) {
		return files
	}
	for _, log := range live.LogsOf(b.State, h) {
		lines, err := collect(part.Bytes, func(handle func(string) error) error { return logs.Read(ctx, remote, log.Source, part, handle) })
		if len(lines) > 0 || err == nil {
			files[log.Service+".log"] = b.filter.lines(lines, b.filter.blind())
		}
		if !goOn(log.Service, err) {
			break
		}
	}
	return files
}

// collect returns the lines that read gives, up to a size, whatever the host sends.
func collect(size int, read func(handle func(string) error) error) ([]string, error) {
	var mu sync.Mutex // A line may still come after a timeout.
	var lines []string
	err := read(func(line string) error {
		mu.Lock()
		defer mu.Unlock()
		if size -= len(line) + 1; size < 0 {
			return errors.New("the host printed more than it was asked for")
		}
		lines = append(lines, strings.ToValidUTF8(line, "?"))
		return nil
	})
	mu.Lock()
	defer mu.Unlock()
	return lines, err
}
