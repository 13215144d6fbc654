package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab"
	"github.com/reckon/reckon/e2e/lab/labtest"
)

const etcdVersion = "3.6.17"

// patience bounds every wait. It is no measure of speed, only the end of a test that would hang.
var patience time.Duration

var story = flag.Bool("story", false, "print each test's events even if it passes")

func TestMain(m *testing.M) {
	flag.DurationVar(&patience, "patience", 5*time.Minute, "how long any one wait may last")
	flag.Parse()
	// waitForCPU decides how many tests run at once. Under a second limit, those that wait there could hold every place.
	if err := flag.Set("test.parallel", "1000"); err != nil {
		panic(err)
	}
	m.Run()
}

var buildReckon = sync.OnceValues(func() (string, error) { return build("reckon", "../cmd/reckon") })

// build keeps its programs between runs, since go build does not link one again that is up to date.
func build(name, source string) (string, error) {
	path, err := filepath.Abs(filepath.Join("../bin/e2e", name))
	if err != nil {
		return "", err
	}
	command := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, source)
	command.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
	}
	return path, nil
}

// rig is a lab, and an operator with a cluster file and a state folder.
type rig struct {
	t      *testing.T
	lab    *lab.Lab
	binary string
	// path is the cluster file, and state the state folder.
	path, state string
	// keyFile is empty for the one in the state folder.
	keyFile string
	file    clusterFile
	// settings are more variables for each command, and listen is the daemon's HTTP address if it is not the default.
	settings []string
	listen   string
}

// clusterFile is what the operator writes.
type clusterFile struct {
	// nodes are YAML flow mappings without braces. One that names no roles is an etcd member.
	nodes []string
	// version is etcd's. Without one, the etcd section holds only what etcd adds.
	version    string
	mirror     string
	knownHosts string
	// etcd and top are more lines for the etcd section and for the top level.
	etcd, top string
	// kubernetes, if set, is its version. settings are more lines for its section, and registries is containerd's map of them.
	kubernetes, settings, registries string
	// containerd is one more key of that section.
	containerd string
}

// newRig boots so many hosts for etcd, once the machine has room for them.
func newRig(t *testing.T, hosts int, options ...lab.Option) *rig {
	t.Helper()
	return bootRig(t, hosts, etcdLoad(hosts), options...)
}

func bootRig(t *testing.T, hosts int, load millicores, options ...lab.Option) *rig {
	t.Helper()
	labtest.Require(t)
	waitForCPU(t, load)
	if !labtest.Soak() {
		options = append(options, lab.WithLowCPU())
	}
	binary, err := buildReckon()
	if err != nil {
		t.Fatal(err)
	}
	l := labtest.Up(t, hosts, options...)
	r := &rig{t: t, lab: l, binary: binary}
	r.file = clusterFile{version: etcdVersion, mirror: labtest.Mirror(t, etcdVersion), knownHosts: l.KnownHostsFile()}
	return r.withNewOperator()
}

// withNewOperator returns a rig on the same hosts with the same file at another path, and an empty state folder.
func (r *rig) withNewOperator() *rig {
	other, dir := *r, r.t.TempDir()
	other.path, other.state = filepath.Join(dir, "cluster.yaml"), filepath.Join(dir, "state")
	r.t.Cleanup(func() {
		if r.t.Failed() || *story {
			r.t.Logf("the log:\n%s\nthe status:\n%s", other.try("events").all(), other.try("status").all())
		}
	})
	return &other
}

// run runs scenarios one after another on the same hosts, file and state folder, each as a subtest named after
// its function. A scenario's daemons and clients end with it. The first that fails ends the test.
func (r *rig) run(scenarios ...func(*rig)) {
	parent := r.t
	for _, scenario := range scenarios {
		name := strings.TrimPrefix(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()), ".")
		passed := parent.Run(name, func(t *testing.T) {
			r.t = t
			scenario(r)
		})
		if r.t = parent; !passed {
			return
		}
	}
}

// step names the next part of a scenario. They share a cluster, so the first that fails ends the test.
func (r *rig) step(what string) {
	r.t.Helper()
	r.t.Logf("%s  %s", time.Now().Format(time.TimeOnly), what)
}

// members makes the file name these hosts.
func (r *rig) members(hosts ...int) *rig {
	r.file.nodes = nil
	for _, i := range hosts {
		r.file.nodes = append(r.file.nodes, r.node(r.host(i).Name(), i))
	}
	return r
}

func (r *rig) node(name string, host int) string {
	return fmt.Sprintf("name: %s, address: %s", name, r.host(host).Address())
}

func (r *rig) text() []byte {
	text := fmt.Sprintf("apiVersion: reckon/v1\nname: test\nssh: {user: ops, identityFile: %q, knownHostsFile: %q}\nartifacts: {mirror: %q}\n%s\n",
		r.lab.KeyFile(), r.file.knownHosts, r.file.mirror, r.file.top)
	if !strings.Contains(r.file.top, "policy:") {
		// Tests of the wait itself have a policy of their own.
		text += "policy: {settle: 1s}\n"
	}
	if r.file.kubernetes != "" {
		text += fmt.Sprintf("kubernetes:\n  version: %s\n  kubeProxy: {conntrack: {maxPerCore: 0}}\n  %s\ncontainerd: {registries: %s, %s}\n",
			r.file.kubernetes, r.file.settings, r.file.registries, r.file.containerd)
	}
	text += "etcd:\n"
	if r.file.version != "" {
		text += "  version: " + r.file.version + "\n"
	}
	text += "  " + r.file.etcd + "\nnodes:\n"
	for _, node := range r.file.nodes {
		if !strings.Contains(node, "roles:") {
			node += ", roles: [etcd]"
		}
		text += "  - {" + node + "}\n"
	}
	return []byte(text)
}

// save writes the file as most editors do: beside its place, and then over it.
func (r *rig) save() *rig {
	r.t.Helper()
	r.check(os.WriteFile(r.path+"~", r.text(), 0o600))
	r.check(os.Rename(r.path+"~", r.path))
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) host(i int) *lab.Host { return r.lab.Host(i) }

func (r *rig) hostNamed(name string) int {
	return slices.IndexFunc(r.lab.Hosts(), func(h *lab.Host) bool { return h.Name() == name }) + 1
}

// sh runs a script as root on a host, behind reckon's back.
func (r *rig) sh(host int, script string) string {
	r.t.Helper()
	return labtest.Run(r.t, r.host(host), script)
}

func (r *rig) command(ctx context.Context, args ...string) *exec.Cmd {
	command := r.lab.Command(ctx, r.binary, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(r.path), "RECKON_STATE_DIR=" + r.state, "RECKON_KEY_FILE=" + r.keyFile}
	// Tests start it hundreds of times, and collecting garbage is half of what a start costs.
	command.Env = append(command.Env, "GOGC=400")
	command.Env = append(command.Env, r.settings...)
	return command
}

// result is how a command ended.
type result struct {
	stdout, stderr string
	status         int
}

func (r result) all() string { return r.stdout + r.stderr }

func (r *rig) try(args ...string) result {
	// Not the test's context, which has ended by the time that clean-ups run.
	ctx, cancel := context.WithTimeout(context.Background(), 4*patience)
	defer cancel()
	return finish(r.command(ctx, args...))
}

func finish(command *exec.Cmd) result {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	err := command.Run()
	if err != nil && !errors.As(err, new(*exec.ExitError)) {
		return result{stdout.String(), err.Error(), -1}
	}
	return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// expect runs reckon, which must end with the status and say all of the phrases.
func (r *rig) expect(status int, args []string, phrases ...string) result {
	r.t.Helper()
	got := r.try(args...)
	if got.status != status {
		r.t.Fatalf("reckon %s ended with %d, want %d:\n%s", strings.Join(args, " "), got.status, status, got.all())
	}
	r.says(got.all(), phrases...)
	return got
}

func (r *rig) says(text string, phrases ...string) {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			r.t.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

// reckon runs a command that must succeed, and returns its standard output.
func (r *rig) reckon(args ...string) string {
	r.t.Helper()
	return r.expect(0, args).stdout
}

func (r *rig) applyArgs(more ...string) []string {
	return append([]string{"apply", "-f", r.save().path, "--timeout", patience.String()}, more...)
}

// apply saves the file and applies it, to the end.
func (r *rig) apply(more ...string) *rig {
	r.t.Helper()
	r.reckon(r.applyArgs(more...)...)
	return r
}

// wait returns when the daemon has converged on the file as it was last saved.
func (r *rig) wait() {
	r.t.Helper()
	r.reckon("wait", "-f", r.path, "--timeout", patience.String())
}

// eventually polls until the condition holds. Most conditions start a program, so it asks ever less often.
func (r *rig) eventually(what string, condition func() bool) {
	r.t.Helper()
	pause := 100 * time.Millisecond
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(pause) {
		pause = min(pause*3/2, 750*time.Millisecond)
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting for %s", what)
		}
	}
}

func decode[T any](r *rig, text string) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		r.t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}
