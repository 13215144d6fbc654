package etcd

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/host"
)

//go:embed journal.sh
var journalScript string

// MoreWords matches the lines of a stack trace that lie in the code which reads a member's data, and the warning of a member that its peers refuse.
const MoreWords = `^` + storageCode + `|` + removed

const removed = "the member has been permanently removed"

// Of the package etcdserver, only what runs at a start counts. The rest serves requests, and one of those may meet a bug.
const storageCode = `go\.etcd\.io/(bbolt|raft|etcd/(raft|server/v3/(storage|mvcc|wal|etcdserver(\.NewServer|\.bootstrap|/api/snap))))`

// lostByOthers is raft's word that the leader lacks what this member has committed. Its data may then be all that is left of that.
const lostByOthers = "conflict with committed entry"

var (
	runtimeEnd = regexp.MustCompile(`^(panic|fatal error|SIG[A-Z]+): `)
	// A signal or an error of Go's runtime prints the stack of every goroutine, and so always some that are in the storage code.
	gaveUp = regexp.MustCompile(`(?m)^(panic: |fatal error: fault)|"level":"(fatal|panic)"`)
	inData = regexp.MustCompile(storageCode + `|\b(wal|walpb|snap): |data inconsistency|(/member/[^ ]*: )input/output error`)
	// These are faults of the host. etcd reports them from the same code, and would meet them again with other data.
	inHost = regexp.MustCompile(`no space left|quota exceeded|read-only file system|permission denied|not permitted|too many open files|file too large|` +
		`cannot allocate memory|out of memory|temporarily unavailable|already locked|address already in use|cannot assign requested address`)
)

// LastWords returns why etcd gave up, from the lines of its log, or nothing if they do not say.
func LastWords(output string) string {
	var plain, ended string
	for line := range strings.Lines(output) {
		entry, ok := entryIn(line)
		switch line = strings.TrimSpace(line); {
		case ok && (entry.Level == "fatal" || entry.Level == "panic" || entry.Msg == "failed to verify flags" || strings.Contains(entry.Error, removed)):
			return entry.String()
		case plain == "" && runtimeEnd.MatchString(line):
			plain = line
		case strings.HasPrefix(line, Unit+": "):
			ended = line
		}
	}
	return cmp.Or(plain, ended)
}

// Damaged reports whether the lines say that etcd gave up because of what its data holds.
func Damaged(output string) bool {
	return gaveUp.MatchString(output) && inData.MatchString(output) && !inHost.MatchString(output) && !strings.Contains(output, lostByOthers)
}

type logEntry struct{ Level, Msg, Error string }

func (e logEntry) String() string { return strings.TrimSuffix(e.Msg+": "+e.Error, ": ") }

// entryIn reads a line of etcd's log, which may have been cut within its stack trace.
func entryIn(line string) (entry logEntry, ok bool) {
	if head, _, traced := strings.Cut(line, `,"stacktrace":`); traced {
		line = head + "}"
	}
	return entry, json.Unmarshal([]byte(line), &entry) == nil
}

// AskOfJournal adds to a probe what [JournalIn] reads.
func AskOfJournal(question *host.Question) {
	question.More += journalScript + "recent_trouble\n"
}

// Journal is what etcd has lately logged.
type Journal struct {
	// CutOff holds when it found a leader after a time without one, by the host's clock. Some may be of earlier processes of the same member.
	CutOff []time.Time
	// Complaint is its last warning that holds an error.
	Complaint string
}

// A member that misses one heartbeat too many, and has the next, was not cut off. Nor was one that took part in an election.
const shortestCut, longestElection = time.Second, 3 * time.Second

var leaderLine = regexp.MustCompile(`^(\d+\.\d+) (\d+) (\w+) (lost|elected) (leader \w+ at term \d+)$`)

// JournalIn returns it from a probe's facts.
func JournalIn(facts host.Facts) (journal Journal) {
	var process, member, lost string
	var since time.Time
	for _, line := range facts.More["etcd-leader"] {
		match := leaderLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		seconds, _ := strconv.ParseFloat(match[1], 64) // the pattern admits nothing else
		at := time.UnixMilli(int64(seconds * 1000))
		if match[2] != process {
			process, lost = match[2], ""
		}
		if match[3] != member {
			member, journal.CutOff = match[3], nil
		}
		if without := at.Sub(since); match[4] == "elected" && lost != "" && (without > longestElection || match[5] == lost && without >= shortestCut) {
			journal.CutOff = append(journal.CutOff, at)
		}
		if lost, since = "", at; match[4] == "lost" {
			lost = match[5]
		}
	}
	for _, line := range facts.More["etcd-warning"] {
		if entry, ok := entryIn(line); ok {
			journal.Complaint = entry.String()
		}
	}
	return journal
}

var refusedSource = regexp.MustCompile(`"remote-addr":"\[?([0-9a-f.:]+?)\]?:\d+"`)

// Refusal returns why the host's etcd has just refused a peer with that name, and the address that it came from.
func Refusal(ctx context.Context, runner host.Runner, peer string) (why, source string) {
	line, err := host.Read(ctx, runner, journalScript+"last_refusal\n", host.Vars{"peer": peer})
	entry, ok := entryIn(string(line))
	if match := refusedSource.FindSubmatch(line); err == nil && ok && match != nil {
		return entry.Error, string(match[1])
	}
	return "", ""
}
