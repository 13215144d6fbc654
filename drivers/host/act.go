package host

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/artifact"
	"github.com/reckon/reckon/drivers/ssh"
)

var (
	//go:embed act.sh
	actScript string
	//go:embed adopt.sh
	adoptScript string
	//go:embed fetch.sh
	fetchScript string
	//go:embed reboot.sh
	rebootScript string
)

// Claim says whose a host is.
type Claim struct {
	Cluster string
	Log     string
	// Fence is the oldest action that the host admits. An action raises it to its own number.
	Fence  uint64
	Holder string
	// Purposes are what a probe found it claimed for.
	Purposes []Purpose
}

// Purpose is what a host is claimed for. It stays claimed for as long as it has one.
type Purpose string

// The purposes. A script with none needs only that the host is claimed.
const (
	ForMember Purpose = "member"
	ForNode   Purpose = "node"
)

// Unclaimed says what an action does on a host that is not claimed for its purpose.
type Unclaimed string

// The choices. A host that bears another's claim refuses every action.
const (
	Refuse    Unclaimed = ""
	TakeClaim Unclaimed = "claim"
	Skip      Unclaimed = "skip"
)

// Delivery says how an action's files travel.
type Delivery int

const (
	// Send sends the files with the script.
	Send Delivery = iota
	// SendAhead sends them and leaves them for a later script of the same action.
	SendAhead
	// SentAhead uses those that an earlier script has left.
	SentAhead
)

// Script is the body of an action. It runs under set -eu, may call put_files,
// incoming, withdraw and release_claim, and may name a function in on_exit.
type Script struct {
	Body      string
	Vars      Vars
	Files     []File
	Delivery  Delivery
	Purpose   Purpose
	Unclaimed Unclaimed
	// Evidence is a file that only reckon writes. Where it exists, Skip takes the claim instead.
	Evidence string
	// Displaces are paths whose files are kept at the first claim for the purpose, unless there is Evidence.
	Displaces []string
}

// Preconditions are what a host checks before it runs a script.
type Preconditions struct {
	Claim     Claim
	MachineID string
	// Inherited are other logs, whose claims are taken over whatever their fences.
	Inherited []string
	// Expires is by the host's own clock. The script is killed then, and not begun after it.
	Expires time.Time
}

func (p Preconditions) vars() Vars {
	return Vars{
		"cluster": p.Claim.Cluster, "log": p.Claim.Log, "fence": strconv.FormatUint(p.Claim.Fence, 10),
		"holder": strings.Join(strings.Fields(p.Claim.Holder), " "), "machine": p.MachineID, "inherited": strings.Join(p.Inherited, " "),
	}
}

// seconds is a shell expression for the time that is left.
func (p Preconditions) seconds() string {
	return fmt.Sprintf("$((%d - $(date +%%s)))", p.Expires.Unix())
}

// File is a file for a host, owned by root. Its path holds no white space.
type File struct {
	Path  string
	Mode  uint32
	Group string

	size   int64
	sha256 string
	// One of these two has the content.
	open   func() (io.ReadCloser, error)
	parcel *artifact.Parcel
}

// WithContent returns the file with this content.
func (f File) WithContent(content []byte) File {
	f.size, f.sha256 = int64(len(content)), config.Digest(content)
	f.open = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	return f
}

// WithParcel returns the file with the content of a program or an image, which a [Link] chooses the way for.
func (f File) WithParcel(parcel artifact.Parcel) File {
	f.size, f.sha256, f.parcel = parcel.Size, parcel.SHA256, &parcel
	return f
}

// WithStream returns the file with content that can be sent only once, and so not beside a parcel.
func (f File) WithStream(content io.Reader, size int64, sha256 string) File {
	f.size, f.sha256 = size, sha256
	f.open = func() (io.ReadCloser, error) { return io.NopCloser(io.LimitReader(content, size)), nil }
	return f
}

// SetAliases returns the script that makes these lines, or none, reckon's part of /etc/hosts.
func SetAliases(lines []byte) Script {
	return Script{Body: `set_aliases "$aliases"` + "\n", Vars: Vars{"aliases": string(lines)}}
}

// Reboot returns the script that has the host reboot in a moment, unless it has left that boot already.
func Reboot(boot string) Script { return Script{Body: rebootScript, Vars: Vars{"boot": boot}} }

// Act runs a script, and returns what it printed. If progress is not nil, it is told how much of the files has been sent.
func Act(ctx context.Context, runner Runner, preconditions Preconditions, script Script, progress func(done, total int64)) ([]byte, error) {
	output, _, err := new(Link).act(ctx, runner, preconditions, script, progress)
	return output, err
}

func (s *shipment) act(ctx context.Context, runner Runner, preconditions Preconditions, script Script, progress func(done, total int64)) ([]byte, error) {
	var list strings.Builder
	var contents []io.Reader
	var total int64
	for _, file := range script.Files {
		fmt.Fprintf(&list, "%o:%s:%d:%s:%s\n", file.Mode, file.Group, file.size, file.sha256, file.Path)
		if script.Delivery == SentAhead {
			continue
		}
		content, err := s.open(file)
		if err != nil {
			return nil, err
		}
		if content != nil {
			defer content.Close()
			contents, total = append(contents, content), total+file.size
		}
	}
	vars := Vars{
		"purpose": string(script.Purpose), "unclaimed": string(script.Unclaimed), "evidence": script.Evidence, "files": list.String(),
		"receive": Flag(script.Delivery != SentAhead), "keep_files": Flag(script.Delivery == SendAhead), "displaces": strings.Join(script.Displaces, " "),
	}
	return run(ctx, runner, limit{seconds: preconditions.seconds()}, ssh.Command{
		Script: preconditions.vars().assignments() + vars.assignments() + script.Vars.assignments() + s.prelude() + actScript + script.Body,
		Stdin: artifact.WithProgress(io.MultiReader(contents...), total, func(done, total int64) {
			if progress != nil {
				progress(done+s.saved.Load(), total)
			}
		}),
	})
}

// Flag returns a variable's value that is empty unless set.
func Flag(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

// Fetch runs a script that changes nothing which a probe or an action could notice,
// and streams its output. Actions may run beside it. The script's failure is the
// reader's last error; closing the reader gives the script up.
func Fetch(ctx context.Context, runner Runner, preconditions Preconditions, script Script) io.ReadCloser {
	reader, writer := io.Pipe()
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		_, err := run(ctx, runner, limit{seconds: preconditions.seconds()}, ssh.Command{
			Script: preconditions.vars().assignments() + script.Vars.assignments() + fetchScript + script.Body, Stdout: writer,
		})
		writer.CloseWithError(err)
	}()
	return fetched{reader, cancel}
}

type fetched struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (f fetched) Close() error {
	f.cancel()
	return f.PipeReader.Close()
}

// Reclaim returns the script that does no more than any does: it puts our claim in place of an inherited one.
func Reclaim() Script { return Script{Unclaimed: Skip} }

// ClaimAgain returns the script that claims what reckon has set up, even if the host was released since.
func ClaimAgain(purpose Purpose) Script { return Script{Purpose: purpose, Unclaimed: TakeClaim} }

// Release returns the script that takes the claim off a host, and leaves all that runs there.
func Release() Script {
	return Script{Unclaimed: Skip, Body: `rm -rf "$home/claim" "$home/claim.member" "$home/claim.node" "$digests" "$run"; flush "$home"`}
}

// Adopt returns the script that claims what another tool has set up, and changes none of it. It keeps
// a copy of the units and of the paths, which may be globs. The timers go once a unit of ours has arrived.
func Adopt(purpose Purpose, units, timers, paths []string) Script {
	return Script{Body: adoptScript, Purpose: purpose, Unclaimed: TakeClaim, Vars: Vars{
		"units": strings.Join(units, " "), "timers": strings.Join(timers, " "), "paths": strings.Join(paths, " "),
	}}
}

// Read runs a script that changes nothing, on a host that need not be ours, and returns what it printed.
func Read(ctx context.Context, runner Runner, body string, vars Vars) ([]byte, error) {
	return run(ctx, runner, limit{seconds: probeSeconds}, ssh.Command{Script: vars.assignments() + body})
}
