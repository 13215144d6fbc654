// Package task runs an operator's own scripts on a host, and keeps their receipts there.
//
// A script's variables travel on standard input and lie only in memory, so a
// secret is on no command line and no disk.
//
// The package only builds scripts and parses their output, so it is safe for concurrent
// use.
package task

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/host"
)

var (
	//go:embed task.sh
	taskScript string
	//go:embed launch.sh
	launchScript string
	//go:embed copy.sh
	copyScript string
)

const (
	// folder goes when the host's claim does. /run may not let programs run, so scripts lie here too.
	folder          = "/var/lib/reckon-host/tasks"
	environmentPath = "/run/reckon-host/task-environment"

	// CheckTime is how long a check may take.
	CheckTime = 10 * time.Second
	// tailSize is how much of the end of each stream comes back.
	tailSize = 64 << 10
)

// Task is one, made for a host.
type Task struct {
	// Environment holds NAME=value for each variable.
	Environment []string
	Script      string
	// Copy takes the place of Script. Its content is final.
	Copy    *config.Copy
	Timeout time.Duration
	// Check must pass after the script. With CheckFirst, the script does not run if it passes before.
	Check      string
	CheckFirst bool
	// Voids, if set, is the task whose receipt goes before the script runs.
	Voids string
}

func exports(environment []string) string {
	var text strings.Builder
	for _, setting := range environment {
		text.WriteString("export " + shellescape.Quote(setting) + "\n")
	}
	return text.String()
}

func seconds(duration time.Duration) string { return strconv.Itoa(int(math.Ceil(duration.Seconds()))) }

func file(path, content string) host.File {
	return host.File{Path: path, Mode: 0o700, Group: "root"}.WithContent([]byte(content))
}

// Run returns the script that runs the task. It succeeds however the task ends, and prints what [ParseResult] reads.
func (t Task) Run() host.Script {
	environment, files := exports(t.Environment), []host.File{file(folder+"/launch", launchScript), file(folder+"/check", t.Check)}
	if c := t.Copy; c != nil {
		t.Script, files = copyScript, append(files, file(folder+"/content", string(c.Content)))
		environment += exports([]string{
			"RECKON_COPY_FROM=" + folder + "/content", "RECKON_COPY_TO=" + c.To, "RECKON_COPY_OWNER=" + c.Owner, "RECKON_COPY_GROUP=" + c.Group, "RECKON_COPY_MODE=" + c.Mode,
		})
	}
	return host.Script{
		Body: taskScript + "run_task\n", Files: append(files, file(folder+"/script", t.Script), file(environmentPath, environment)),
		Vars: host.Vars{
			"void_receipt": receiptPath(t.Voids), "for_task": "", "work": folder, "launcher": folder + "/launch", "environment": environmentPath, "tail_size": strconv.Itoa(tailSize),
			"seconds_allowed": seconds(t.Timeout), "check_seconds": seconds(CheckTime),
			"has_check": host.Flag(t.Check != ""), "check_first": host.Flag(t.Check != "" && t.CheckFirst),
		},
	}
}

// Stage is what was last run of a task.
type Stage string

// The stages.
const (
	CheckBefore Stage = "before"
	Script      Stage = "script"
	CheckAfter  Stage = "after"
)

// Result is how a task ended.
type Result struct {
	Stage Stage
	// Late says that the stage was killed for lack of time. ExitCode is then 124.
	Late     bool
	ExitCode int
	// Stdout and Stderr are the ends of what the stage printed.
	Stdout, Stderr string
}

// ParseResult reads the output of the script from [Task.Run].
func ParseResult(output []byte) (result Result, err error) {
	lines := append(strings.Split(string(output), "\n"), "", "")
	stage, status, _ := strings.Cut(lines[0], " ")
	if result.Stage, result.Late = Stage(stage), status == "late"; result.Late {
		status = "124"
	}
	result.ExitCode, err = strconv.Atoi(status)
	stdout, outErr := base64.StdEncoding.DecodeString(lines[1])
	stderr, errErr := base64.StdEncoding.DecodeString(lines[2])
	if errors.Join(err, outErr, errErr) != nil {
		return result, fmt.Errorf("the host answered %.80q, which is no task's result", lines[0])
	}
	result.Stdout, result.Stderr = string(stdout), string(stderr)
	return result, nil
}

func receiptPath(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf("%s/%x.done", folder, sha256.Sum256([]byte(name)))
}

// Record returns the script that leaves a task's receipt on the host, in place of any earlier.
func Record(name string, receipt []byte) host.Script {
	line := base64.StdEncoding.EncodeToString([]byte(name)) + " " + base64.StdEncoding.EncodeToString(receipt) + "\n"
	return host.Script{Body: "put_files\n", Vars: host.Vars{"for_task": ""}, Files: []host.File{host.File{Path: receiptPath(name), Mode: 0o600, Group: "root"}.WithContent([]byte(line))}}
}
