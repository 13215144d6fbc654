package host

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reckon/reckon/drivers/ssh"
)

//go:embed probe.sh
var probeScript string

const probeSeconds = "30"

// LastWords matches the lines in which Go's runtime, zap, klog, logrus and systemd say why a program has ended.
const LastWords = `^(panic: |fatal error: |unexpected fault|SIG[A-Z]+: |\[signal |Error: |containerd: |[EF][0-9]{4} )|` +
	`"level":"(fatal|panic)"|"msg":"failed to verify flags"|level=fatal|\.service: (Main process exited|Control process exited|Failed at step|A process of this unit)`

// tools holds the programs that the scripts need, with their packages.
var tools = map[string]Package{
	"df": Named("coreutils"), "od": Named("coreutils"), "sha256sum": Named("coreutils"), "stat": Named("coreutils"), "sync": Named("coreutils"), "timeout": Named("coreutils"),
	"sed": Named("sed"), "grep": Named("grep"), "flock": Named("util-linux"), "findmnt": Named("util-linux"),
	"useradd": {"passwd", "shadow-utils"}, "systemctl": Named("systemd"), "journalctl": Named("systemd"),
}

// Question says what a probe is to examine, besides the system itself. Paths
// of files hold no white space.
type Question struct {
	Units []string
	// CrashWindow is how far back their crashes are reported.
	CrashWindow time.Duration
	// MoreWords are extended regular expressions for the lines to report of a crash, besides [LastWords].
	MoreWords []string
	// SmallFiles may be globs. They are hashed every time, LargeFiles only when they have changed.
	SmallFiles, LargeFiles []string
	// ReadFiles are returned, without their blank lines. They must be short texts, and hold no secret.
	ReadFiles []string
	// Folder is examined for its entries.
	Folder string
	// HeadFolder is examined for its filesystem, and its first file whose name
	// ends in HeadSuffix has its first bytes returned.
	HeadFolder, HeadSuffix string
	// Disks are folders whose filesystems are examined for room, besides those of the claim and of /run.
	Disks []string

	// Resolve, if set, is a DNS name for the host to look up.
	Resolve string

	// More is a script that runs last, with MoreVars. Each line that it prints is "more", a key and a value.
	// It is sent without the lines that begin with "#", so it must have no such line within quotes or a here-document.
	More     string
	MoreVars Vars
	// MoreInput is its standard input.
	MoreInput string

	// Settle, if not 0, is an action of the log with the id Log. The probe waits
	// for it to end, and raises the fence past it. If it is still running, the
	// error is a ScriptError that is Busy.
	Settle uint64
	Log    string
}

// Add has one more script run with the probe.
func (q *Question) Add(script string, vars Vars) {
	maps.Copy(vars, q.MoreVars)
	q.More, q.MoreVars = q.More+script, vars
}

// Facts is what a probe found. On a host that lacks systemd or a tool, only
// the first group is filled in.
type Facts struct {
	// Arch is in Go's spelling where the two differ.
	Arch      string
	MachineID string
	// Boot is the kernel's id of this boot.
	Boot         string
	Clock        time.Time
	Claim        *Claim
	Systemd      bool
	MissingTools []Tool
	// PackageManager is apt or dnf, if the host has one of them.
	PackageManager string

	Units map[string]Unit
	Files map[string]FileFacts
	// Contents holds those of Question.ReadFiles that exist.
	Contents map[string][]byte
	// Head is nil if there is no such file.
	Head []byte
	// Entries are in the folder. Filesystem and FreeBytes are of where the head folder is, or would be.
	Entries    []string
	Filesystem string
	FreeBytes  uint64
	// Disks has each filesystem once.
	Disks []Disk
	// Ports are those that something listens on, over TCP.
	Ports []int
	// Addresses is empty where the host has no way to list them.
	Addresses []netip.Addr
	// Resolved is what the host made of Question.Resolve.
	Resolved []netip.Addr
	// Aliases are reckon's lines in /etc/hosts.
	Aliases []byte
	// More holds the values that Question.More printed, by key.
	More map[string][]string
}

// Unit is what systemd says of a service.
type Unit struct {
	Known, Enabled bool
	// Outdated says that its file has changed since systemd read it.
	Outdated bool
	// State is its ActiveState.
	State string
	// Process is the name of its main process, if it has one, and Program the digest of what that runs.
	Process, Program string
	// Started is when its main process last did, by the host's clock.
	Started time.Time
	// Crashes are the latest times at which it ended by itself since someone started it, by the host's clock.
	Crashes []time.Time
	// LastWords are the lines of the journal that say why it last did, if it has more than once.
	LastWords []string
}

// FileFacts describes a file.
type FileFacts struct {
	SHA256       string
	Mode         uint32
	Owner, Group string
}

// Probe gathers the facts of a host.
func Probe(ctx context.Context, runner Runner, question Question) (Facts, error) {
	vars := Vars{
		"settle": strconv.FormatUint(question.Settle, 10), "log": question.Log, "name_to_resolve": question.Resolve,
		"tools": strings.Join(slices.Sorted(maps.Keys(tools)), " "), "units": strings.Join(question.Units, " "), "more": withoutComments(question.More),
		"small_files": strings.Join(question.SmallFiles, " "), "large_files": strings.Join(question.LargeFiles, " "),
		"read_files": strings.Join(question.ReadFiles, " "), "disks": strings.Join(question.Disks, " "), "crash_seconds": strconv.Itoa(int(question.CrashWindow.Seconds())),
		"last_words": strings.Join(append([]string{LastWords}, question.MoreWords...), "|"),
		"folder":     question.Folder, "head_folder": question.HeadFolder, "head_suffix": question.HeadSuffix,
	}
	script := vars.assignments() + question.MoreVars.assignments() + withoutComments(probeScript)
	output, err := run(ctx, runner, limit{seconds: probeSeconds, gather: true}, ssh.Command{Script: script, Stdin: strings.NewReader(question.MoreInput)})
	if err != nil {
		return Facts{}, err
	}
	return parseFacts(string(output))
}

func parseFacts(output string) (Facts, error) {
	facts := Facts{Files: map[string]FileFacts{}, Contents: map[string][]byte{}, Units: map[string]Unit{}, More: map[string][]string{}}
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "/") {
			path, text, _ := strings.Cut(line, ":")
			facts.Contents[path] = append(facts.Contents[path], text...)
			continue
		}
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if err := facts.read(key, value); err != nil {
			return Facts{}, fmt.Errorf("the probe printed %.80q: %w", line, err)
		}
	}
	// The clock comes last, so without it something is missing.
	if facts.Clock.IsZero() {
		return Facts{}, fmt.Errorf("the probe ended early, after %d bytes", len(output))
	}
	return facts, nil
}

var goArch = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (f *Facts) read(key, value string) (err error) {
	switch key {
	case "arch":
		f.Arch = cmp.Or(goArch[value], value)
	case "machine":
		f.MachineID = value
	case "boot":
		f.Boot = value
	case "clock":
		var seconds int64
		seconds, err = strconv.ParseInt(value, 10, 64)
		f.Clock = time.Unix(seconds, 0)
	case "claim":
		// A damaged claim is still a claim, and nobody's.
		fields := append(strings.SplitN(value, " ", 4), "", "", "")
		fence, _ := strconv.ParseUint(fields[2], 10, 64)
		f.Claim = &Claim{Cluster: fields[0], Log: fields[1], Fence: fence, Holder: fields[3]}
	case "purpose":
		if f.Claim != nil {
			f.Claim.Purposes = append(f.Claim.Purposes, Purpose(value))
		}
	case "systemd":
		f.Systemd = true
	case "missing":
		f.MissingTools = append(f.MissingTools, Tool{value, tools[value]})
	case "package-manager":
		f.PackageManager = value
	case "unit", "process":
		name, value, _ := strings.Cut(value, " ")
		unit := f.Units[name]
		if i := strings.LastIndexByte(value, ' '); key == "process" && i >= 0 {
			unit.Process, unit.Program = value[:i], value[i+1:]
		} else {
			unit.read(value)
		}
		f.Units[name] = unit
	case "alias":
		f.Aliases = append(f.Aliases, value+"\n"...)
	case "more":
		key, value, _ = strings.Cut(value, " ")
		f.More[key] = append(f.More[key], value)
	case "digest", "mode", "head":
		err = f.readFile(key, value)
	case "mount":
		// Of mounts on one place, the last is the one that shows.
		target, uuid, _ := strings.Cut(value, " ")
		if f.Filesystem = target; uuid != "" {
			f.Filesystem += " (" + uuid + ")"
		}
	case "free":
		var blocks, size uint64
		_, err = fmt.Sscan(value, &blocks, &size)
		f.FreeBytes = blocks * size
	case "disk":
		err = f.readDisk(value)
	case "resolved":
		var address netip.Addr
		address, err = netip.ParseAddr(value)
		f.Resolved = append(f.Resolved, address)
	case "entry":
		f.Entries = append(f.Entries, value)
	case "listens":
		var port uint64
		port, err = strconv.ParseUint(value, 16, 16)
		f.Ports = append(f.Ports, int(port))
	case "address":
		var address netip.Addr
		address, err = netip.ParseAddr(value)
		f.Addresses = append(f.Addresses, address)
	default:
		err = fmt.Errorf("there is no fact %q", key)
	}
	return err
}

func (f *Facts) readFile(key, value string) (err error) {
	var path string
	switch key {
	case "digest":
		var file FileFacts
		_, err = fmt.Sscan(value, &file.SHA256, &path)
		f.Files[path] = file
	case "mode":
		path, value, _ = strings.Cut(value, " ")
		file := f.Files[path]
		_, err = fmt.Sscanf(value, "%o %s %s", &file.Mode, &file.Owner, &file.Group)
		f.Files[path] = file
	case "head":
		f.Head, err = hex.AppendDecode([]byte{}, []byte(value))
	}
	return err
}

func (u *Unit) read(property string) {
	switch name, value, _ := strings.Cut(property, "="); name {
	case "LoadState":
		u.Known = value != "not-found"
	case "ActiveState":
		u.State = value
	case "UnitFileState":
		u.Enabled = value == "enabled"
	case "NeedDaemonReload":
		u.Outdated = value == "yes"
	case "ExecMainStartTimestamp":
		u.Started, _ = time.Parse("Mon 2006-01-02 15:04:05 MST", value) // none if it never has
	case "Crash":
		if seconds, err := strconv.ParseInt(value, 10, 64); err == nil {
			u.Crashes = append(u.Crashes, time.Unix(seconds, 0))
		}
	case "LastWords":
		u.LastWords = append(u.LastWords, strings.ToValidUTF8(value, "?"))
	}
}

// Disk describes a filesystem.
type Disk struct {
	Mount    string
	ReadOnly bool
	// Inodes is zero where the filesystem makes them as it needs them.
	Bytes, Inodes Room
}

// Room is how much of something a filesystem has, and how much of that a user other than root can still take.
type Room struct{ Total, Free uint64 }

var diskRow = regexp.MustCompile(`^(r[wo]) +(\S+) +(\S+) +(\S+) +(\S+) +(.+)$`)

func (f *Facts) readDisk(row string) error {
	field := diskRow.FindStringSubmatch(row)
	if field == nil {
		return errors.New("that is no row of df")
	}
	number := func(i int) uint64 {
		value, _ := strconv.ParseUint(field[i], 10, 64) // df prints a dash for what a filesystem does not count
		return value
	}
	disk := Disk{Mount: field[6], ReadOnly: field[1] == "ro", Bytes: Room{number(2), number(3)}, Inodes: Room{number(4), number(5)}}
	if !slices.ContainsFunc(f.Disks, func(other Disk) bool { return other.Mount == disk.Mount }) {
		f.Disks = append(f.Disks, disk)
	}
	return nil
}
