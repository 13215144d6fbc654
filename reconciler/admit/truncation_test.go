package admit_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/render"
)

const clusterFile = "cluster.yaml"

var soak = flag.Bool("soak", false, "cut the files after every byte")

// cuts returns the sizes, from one up to and including another, to which a text is cut. Without -soak there are
// three for each line, which the rules treat differently: it is whole, it lacks its line break, or its last value is short.
func cuts(text string, from, to int) (sizes []int) {
	for size := from; size <= to; size++ {
		if *soak || size == 0 || strings.Contains(text[size-1:min(size+2, len(text))], "\n") {
			sizes = append(sizes, size)
		}
	}
	return sizes
}

// site is a cluster that serves, with the full example in force.
type site struct {
	*fsm.Draft
	t      *testing.T
	folder string
	texts  map[string]string
	whole  *config.File
}

// newSite moves the section with that key to the end of the cluster file, and makes the replacements in it.
func newSite(t *testing.T, last string, replacements ...string) *site {
	t.Helper()
	archive, err := txtar.ParseFile("testdata/full-example.txtar")
	if err != nil {
		t.Fatal(err)
	}
	spec := specOf(t, "a:etcd,control-plane b:etcd,control-plane c:etcd,control-plane d:worker e:worker f:worker", "kubernetes: {version: 1.33.4}")
	s := &site{Draft: converged(t, spec), t: t, folder: t.TempDir(), texts: map[string]string{}}
	for _, file := range archive.Files {
		s.texts[file.Name] = string(file.Data)
	}
	sections := strings.Split(strings.TrimSpace(s.texts[clusterFile]), "\n\n")
	i := slices.IndexFunc(sections, func(section string) bool { return strings.HasPrefix(section, last+":") })
	text := strings.Join(slices.Concat(sections[:i], sections[i+1:], sections[i:i+1]), "\n") + "\n"
	s.texts[clusterFile] = strings.NewReplacer(replacements...).Replace(text)
	for name, text := range s.texts {
		s.write(name, text)
	}
	if s.whole = s.read(); s.whole == nil {
		t.Fatal("the example is invalid")
	}
	s.Record(&fsm.RevisionAccepted{RevisionRecord: s.submission(s.whole).RevisionRecord})
	return s
}

func (s *site) write(name, text string) {
	path := filepath.Join(s.folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

// edit replaces the first match in a file. It returns a function that reverts that, since a new site is costly.
func (s *site) edit(name, old, replacement string) (revert func()) {
	s.t.Helper()
	if !strings.Contains(s.texts[name], old) {
		s.t.Fatalf("%s lacks %q", name, old)
	}
	before := s.texts[name]
	s.texts[name] = strings.Replace(before, old, replacement, 1)
	s.write(name, s.texts[name])
	return func() {
		s.texts[name] = before
		s.write(name, before)
	}
}

// read returns nil if the file is invalid.
func (s *site) read() *config.File {
	file, _ := config.Load(filepath.Join(s.folder, clusterFile))
	return file
}

// submission knows nothing of how the files ended before, as after a daemon's first start.
func (s *site) submission(file *config.File) admit.Submission {
	encoded, err := json.Marshal(file.Cluster)
	if err != nil {
		s.t.Fatal(err)
	}
	record := fsm.RevisionRecord{Revision: events.Revision{Source: file.Path, Number: s.Revisions + 1}, Digest: fsm.DigestOf(encoded), Spec: file.Cluster}
	return admit.Submission{RevisionRecord: record, Watched: true, Tail: file.Tail}
}

// admit returns what the daemon would record of the files as they are, or nil.
func (s *site) admit() fsm.Fact {
	file := s.read()
	if file == nil {
		return nil
	}
	fact, _ := admit.Revision(s.State, s.submission(file))
	return fact
}

// wantHarmless fails if a fact puts in force what does anything that the whole file would not.
func (s *site) wantHarmless(fact fsm.Fact, cut string) {
	s.t.Helper()
	if accepted, ok := fact.(*fsm.RevisionAccepted); ok {
		if harm := harmOf(s.whole.Cluster, accepted.Spec); harm != "" {
			s.t.Errorf("%s is accepted, and %s", cut, harm)
		}
	}
}

var idlePattern = regexp.MustCompile(`(?m)^(#.*|---)$|\s`)

// harmOf shares nothing with the rules that it judges. It asks for equal tasks and addons, but for what means nothing.
func harmOf(whole, cut *config.Cluster) string {
	inputs := func(spec *config.Cluster) (all []any) {
		for _, addon := range spec.Addons {
			all = append(all, addon.Name, addon.Namespace, addon.Manifests, addon.Chart)
		}
		for _, name := range slices.Sorted(maps.Keys(spec.Files)) {
			all = append(all, name, idlePattern.ReplaceAllString(string(spec.Files[name]), ""))
		}
		for _, name := range slices.Sorted(maps.Keys(spec.Kubernetes.Patches)) {
			all = append(all, name, strings.TrimSpace(spec.Kubernetes.Patches[name]))
		}
		return all
	}
	if !reflect.DeepEqual(inputs(whole), inputs(cut)) {
		return "changes an addon or a patch"
	}
	if cut.Policy.MaxRemovals > whole.Policy.MaxRemovals || cut.Policy.Settle == nil || cut.Policy.Approval != whole.Policy.Approval {
		return "loses a key of the policy"
	}
	if len(cut.Nodes) < len(whole.Nodes) && (len(cut.Tasks) == 0 || cut.Tasks[0].At != config.BeforeLeave) {
		return "removes a node without its before-leave task"
	}
	steps := func(spec *config.Cluster) map[string]string {
		steps := map[string]string{}
		seen := &fsm.Observation{Facts: &fsm.Facts{}, Receipts: map[string]fsm.Receipt{"agent/release": {TaskResult: fsm.TaskResult{Stdout: "1.0"}}}}
		for _, task := range render.TasksOf(spec) {
			keys := task.Task
			keys.Defaults = nil
			encoded, _ := json.Marshal(keys)
			for _, node := range spec.Nodes {
				step := task.On(node, seen)
				content, err := step.Content()
				if applies, _ := step.Applies(); applies && task.Covers(node) && err == nil {
					steps[task.Name+" on "+node.Name] = string(content) + string(encoded)
				}
			}
		}
		return steps
	}
	wanted := steps(whole)
	for name, step := range steps(cut) {
		if step != wanted[name] {
			return "runs another " + name
		}
	}
	return ""
}

var sections = []string{"addons", "tasks", "vars", "policy", "nodes"}

func TestNoCutOfTheClusterFileDoesHarm(t *testing.T) {
	for i, last := range sections {
		t.Run("ending in "+last, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, last)
			text := s.texts[clusterFile]
			// What comes before the last section is cut in the first two orders.
			from := 0
			if i > 1 {
				from = strings.LastIndex(text, "\n"+last+":")
			}
			held := 0
			for _, size := range cuts(text, from, len(text)-1) {
				s.write(clusterFile, text[:size])
				fact := s.admit()
				if _, ok := fact.(*fsm.RevisionHeld); ok {
					held++
				}
				s.wantHarmless(fact, fmt.Sprintf("the cut after %q", text[max(size-40, 0):size]))
			}
			if held == 0 {
				t.Error("no cut was valid and held")
			}
		})
	}
}

// Each part that is accepted is in force when the next is judged.
func TestClusterFileThatIsWrittenByteByByteDoesNoHarm(t *testing.T) {
	for _, order := range [][]string{{"tasks"}, {"nodes"}, {"vars", "tasks"}} {
		t.Run("ending in "+fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, order[0])
			text := s.texts[clusterFile]
			if len(order) > 1 {
				before, rest, _ := strings.Cut(text, "\ntasks:\n")
				tasks, addons, _ := strings.Cut(rest, "\naddons:\n")
				addons, vars, _ := strings.Cut(addons, "\nvars:\n")
				text = before + "\naddons:\n" + addons + "\ntasks:\n" + tasks + "\nvars:\n" + vars
			}
			for _, size := range cuts(text, strings.LastIndex(text, "\n"+order[len(order)-1]+":"), len(text)) {
				s.write(clusterFile, text[:size])
				if fact := s.admit(); fact != nil {
					s.wantHarmless(fact, fmt.Sprintf("the part up to %q", text[max(size-40, 0):size]))
					s.Record(fact)
				}
			}
			if s.Held != nil || s.Revision.Digest != s.submission(s.whole).Digest {
				t.Errorf("the whole file is not in force, and %+v is held", s.Held)
			}
		})
	}
}

func TestNoCutOrLossOfANamedFileDoesHarm(t *testing.T) {
	t.Parallel()
	s := newSite(t, "addons")
	for name, text := range s.texts {
		if name == clusterFile {
			continue
		}
		for _, size := range cuts(text, 0, len(text)-1) {
			s.write(name, text[:size])
			s.wantHarmless(s.admit(), fmt.Sprintf("%s, cut to %q,", name, text[:size]))
		}
		if err := os.Remove(filepath.Join(s.folder, name)); err != nil {
			t.Fatal(err)
		}
		// To remove a patch is an ordinary edit, as it is to remove a flag.
		if !strings.HasPrefix(name, "patches/") {
			s.wantHarmless(s.admit(), "the loss of "+name)
		}
		s.write(name, text)
	}
}

func TestNoCutBelowAnEditDoesHarm(t *testing.T) {
	for _, edit := range []struct{ last, file, old, replacement string }{
		{"tasks", clusterFile, "systemctl stop agent", "systemctl kill agent"},
		{"addons", clusterFile, "replicas: 10", "replicas: 12"},
		{"addons", "agent.yaml", "--port", "--listen"},
		{"addons", "agent.conf", "peer {{", "server {{"},
		{"addons", "tidy.sh", "umount old/data", "umount -l old/data"},
		{"addons", "web.yaml", "port: 80", "port: 81"},
		{"addons", "values.yaml", "gold", "silver"},
		{"addons", "chart/templates/db.yaml", "5432", "5433"},
	} {
		t.Run(edit.file+" "+edit.old, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, edit.last)
			s.edit(edit.file, edit.old, edit.replacement)
			s.whole = s.read()
			text := s.texts[edit.file]
			edited := strings.Index(text, edit.replacement)
			// With only its final line break gone, it is the whole edit.
			for _, size := range cuts(text, edited+strings.Index(text[edited:], "\n")+1, len(text)-2) {
				s.write(edit.file, text[:size])
				s.wantHarmless(s.admit(), fmt.Sprintf("the cut after %q", text[max(size-40, 0):size]))
			}
		})
	}
}

func TestOrdinaryEditsOfAWatchedFileNeedNoApproval(t *testing.T) {
	const nodeE = "  - {name: e, address: 192.0.2.101, roles: [worker]}\n"
	edits := map[string]struct{ file, old, replacement string }{
		"add a node":                    {clusterFile, nodeE, nodeE + "  - {name: g, address: 192.0.2.103, roles: [worker]}\n"},
		"remove a node":                 {clusterFile, nodeE, ""},
		"change a flag":                 {clusterFile, "count: 5000", "count: 500"},
		"remove a flag":                 {clusterFile, "  args:\n    snapshot-count: 5000\n", ""},
		"keep fewer backups":            {clusterFile, "keep: 100", "keep: 10"},
		"loosen the policy":             {clusterFile, "maxRemovals: 2", "maxRemovals: 20"},
		"change a variable":             {clusterFile, "port: 8080", "port: 80"},
		"add a last task":               {clusterFile, "    at: manual\n", "    at: manual\n  - name: new\n    run: echo\n"},
		"remove a task":                 {clusterFile, "  - name: flush\n    at: before-leave\n    run: agent flush\n", ""},
		"widen a task":                  {clusterFile, "    hosts: worker\n", ""},
		"drop a task's check":           {clusterFile, "    check: test ! -e \"$cache/old\"\n", ""},
		"shorten an inline script":      {clusterFile, "      systemctl start agent\n", ""},
		"change the last task":          {clusterFile, "/var/lib/agent/spool", "/var/lib/agent"},
		"add an addon":                  {clusterFile, "addons:\n", "addons:\n  - {name: more, chart: chart}\n"},
		"upgrade the last addon":        {clusterFile, "1.2.34", "1.2.3"},
		"remove a chart's value":        {clusterFile, "        legacy: null\n", ""},
		"change a script's last line":   {"tidy.sh", "fi\n", "fi # done\n"},
		"remove a script's line":        {"tidy.sh", "umount old/data\n", ""},
		"add to a script":               {"tidy.sh", "fi\n", "fi\nsync\n"},
		"change a copied file's end":    {"agent.conf", "yes", "no"},
		"change an included task":       {"agent.yaml", "run: agent version", "run: agent --version"},
		"remove an earlier object":      {"list.yaml", "  - {apiVersion: v1, kind: Secret, metadata: {name: one}}\n", ""},
		"remove an earlier field":       {"web.yaml", "  index: hello\n", ""},
		"shorten the last field":        {"web.yaml", "about: us", "about: u"},
		"add a last object":             {"web.yaml", "us\n---\n", "us\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}\n"},
		"strip a manifest's end":        {"web.yaml", "us\n---\n", "us"},
		"change the last value":         {"values.yaml", "true", "false"},
		"save values with CRLF":         {"site.yaml", "\n", "\r\n"},
		"save values with a BOM":        {"site.yaml", "zone", "\ufeffzone"},
		"strip a template's line break": {"chart/templates/extra.yaml", "\n", ""},
		"change a template":             {"chart/templates/extra.yaml", "ConfigMap", "Secret"},
		"change a patch":                {"patches/kube-apiserver.yaml", "control", "core"},
	}
	for _, last := range sections {
		t.Run("ending in "+last, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, last)
			for name, edit := range edits {
				if edit.file != clusterFile && last != sections[0] {
					continue
				}
				revert := s.edit(edit.file, edit.old, edit.replacement)
				if fact := s.admit(); reflect.TypeOf(fact) != reflect.TypeFor[*fsm.RevisionAccepted]() {
					t.Errorf("the edit %q gives %s", name, reasonOf(fact))
				}
				revert()
			}
		})
	}
}

func TestLastObjectMayMoveToAnotherManifest(t *testing.T) {
	t.Parallel()
	s := newSite(t, "addons")
	rest, last, _ := strings.Cut(s.texts["web.yaml"], "---\n")
	s.write("web.yaml", rest)
	s.write("base/pages.yaml", last)
	if fact := s.admit(); reasonOf(fact) != "*fsm.RevisionAccepted" {
		t.Errorf("it gives %s", reasonOf(fact))
	}
}

func reasonOf(fact fsm.Fact) string {
	if held, ok := fact.(*fsm.RevisionHeld); ok {
		return held.Reason
	}
	return fmt.Sprintf("%T", fact)
}

func TestHeldCutSaysWhyAndEndsWhenTheFileIsWhole(t *testing.T) {
	t.Parallel()
	for _, cut := range []struct{ last, file, before, why string }{
		{"addons", clusterFile, "addons:", "it uninstalls the addons base, db, proxy, web, as if a file were cut short"},
		{"addons", clusterFile, "      name: proxy-ha", "the addon proxy has lost all or part of its chart.name"},
		{"tasks", clusterFile, "    at: manual", "the task wipe-spool has lost all or part of its at"},
		{"vars", clusterFile, "    - two.example.com", "the task settings uses peers, all or part of which is gone"},
		{"policy", clusterFile, "  settle:", "policy.settle is gone"},
		{"etcd", clusterFile, "    keep: 100", "etcd.backup.keep is gone"},
		{"addons", "web.yaml", "---", "it deletes the ConfigMap pages, with which "},
		{"addons", "web.yaml", "  about:", "web.yaml has lost its end"},
		{"addons", "agent.conf", "\n\x00", "the task settings would run again only because its text has lost the final line break"},
		{"addons", "tidy.sh", "rm -rf", "the file of the task tidy has lost its end"},
	} {
		s := newSite(t, cut.last)
		text, _, _ := strings.Cut(s.texts[cut.file]+"\x00", cut.before) // The NUL stands for its end.
		s.write(cut.file, text)
		fact := s.admit()
		if !strings.Contains(reasonOf(fact), cut.why) {
			t.Fatalf("%s, cut before %q, gives %q", cut.file, cut.before, reasonOf(fact))
		}
		s.Record(fact)
		s.write(cut.file, s.texts[cut.file])
		if s.Record(s.admit()); s.Held != nil || s.Revision.Digest != s.submission(s.whole).Digest {
			t.Errorf("the whole %s leaves %+v held", cut.file, s.Held)
		}
	}
}

func TestCutThatLosesTheQuotaOrTheRecipientsIsHeld(t *testing.T) {
	t.Parallel()
	for key, lines := range map[string]string{
		"etcd.args.quota-backend-bytes": "  args:\n    quota-backend-bytes: 8589934592\n",
		"etcd.backup.recipients":        "    recipients: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]\n",
	} {
		s := newSite(t, "etcd", "  args:\n    snapshot-count: 5000\n", "", "    keep: 100\n", "    keep: 100\n"+lines)
		s.edit(clusterFile, lines, "")
		if reason := reasonOf(s.admit()); !strings.Contains(reason, key+" is gone") {
			t.Errorf("the cut before %s gives %q", key, reason)
		}
	}
}

func TestCutThatWidensTheScheduleIsHeld(t *testing.T) {
	t.Parallel()
	const window, zone = "  windows:\n  - from: 02:00\n    to: 04:00\n", "    timeZone: Asia/Tokyo\n"
	const canary = "  canary:\n    wait: 1h\n    hosts:\n    - etcd\n"
	for why, cut := range map[string]struct{ kept, lost string }{
		"policy.windows is gone":           {"", window},
		"part of its timeZone":             {window, zone},
		"part of its days":                 {window + zone, "    days: [sun]\n"},
		"policy.canary is gone":            {window, canary},
		"canary has lost some of its host": {canary, "    - worker\n"},
	} {
		s := newSite(t, "policy", "  approval: large\n", "  approval: large\n"+cut.kept+cut.lost)
		s.edit(clusterFile, cut.lost, "")
		if reason := reasonOf(s.admit()); !strings.Contains(reason, why) {
			t.Errorf("want %q, got %q", why, reason)
		}
	}
}

func TestCutThatLosesTheAPIsAddressOrAnOptOutIsHeld(t *testing.T) {
	t.Parallel()
	for key, line := range map[string]string{
		"kubernetes.virtualAddress": "  virtualAddress: 192.0.2.200\n",
		"kubernetes.network.policy": "  network: {policy: false}\n",
		"containerd.version":        "containerd: {version: 2.2.9}\n",
	} {
		s := newSite(t, "kubernetes", "  patches: patches\n", "  patches: patches\n"+line)
		s.edit(clusterFile, line, "")
		if reason := reasonOf(s.admit()); !strings.Contains(reason, key+" is gone") {
			t.Errorf("the cut before %s gives %q", key, reason)
		}
	}
}

func TestFileThatStopsInALineMayOnlyAddNodes(t *testing.T) {
	t.Parallel()
	for _, edit := range []struct{ old, replacement, want string }{
		{"nodes:\n", "nodes:\n  - {name: g, address: 192.0.2.103, roles: [worker]}\n", "RevisionAccepted"},
		{"count: 5000", "count: 50", "cluster.yaml now stops in the middle of a line"},
		{"tasks:\n", "tasks:\n  - {name: new, run: rm -rf /var}\n", "cluster.yaml now stops in the middle of a line"},
	} {
		s := newSite(t, "addons")
		s.edit(clusterFile, edit.old, edit.replacement)
		submission := s.submission(s.read())
		submission.CutFile = clusterFile
		if fact, _ := admit.Revision(s.State, submission); !strings.Contains(reasonOf(fact), edit.want) {
			t.Errorf("%q gives %s", edit.replacement, reasonOf(fact))
		}
	}
}

func TestDisruptivePolicyHoldsUninstallsAndTasksFromAnySource(t *testing.T) {
	t.Parallel()
	const accepted = "*fsm.RevisionAccepted"
	s := newSite(t, "addons", "approval: large", "approval: disruptive", `    when: '!("keep" in node.labels)'`+"\n", "")
	for _, edit := range []struct{ old, replacement, want string }{
		{"  - name: proxy\n", "  - name: other\n", "it uninstalls the addon proxy, and policy.approval is disruptive"},
		{"tasks:\n", "tasks:\n  - {name: new, run: reboot, hosts: etcd}\n", "it runs the task new on a, b, c, and policy.approval is disruptive"},
		{"/mnt/fast/cache", "/mnt/slow/cache", "it runs the task tidy on f, and"},
		{"      - e\n", "      - e\n      - f\n", "it runs the task report on f, and"},
		{"at: manual", "at: after-ready", "it runs the task wipe-spool on "},
		{`test ! -e "$cache/old"`, `"false"`, "it runs the task tidy on "},
		{"tasks:\n", "tasks:\n  - {name: new, run: echo, disruptive: false}\n", accepted},
		{"tasks:\n", "tasks:\n  - {name: new, run: reboot, at: manual}\n", accepted},
		{"agent flush", "agent flush --all", accepted},
		{"nodes:\n", "nodes:\n  - {name: g, address: 192.0.2.103, roles: [worker]}\n", accepted},
		{"1.2.34", "1.2.35", accepted},
		{"serial: 10", "serial: 1", accepted},
	} {
		revert := s.edit(clusterFile, edit.old, edit.replacement)
		submission := s.submission(s.read())
		submission.Watched = false
		if fact, _ := admit.Revision(s.State, submission); !strings.Contains(reasonOf(fact), edit.want) {
			t.Errorf("%q gives %s", edit.replacement, reasonOf(fact))
		}
		revert()
	}
}

func TestLostPolicyIsHeld(t *testing.T) {
	t.Parallel()
	s := newSite(t, "policy", "approval: large", "approval: disruptive")
	s.edit(clusterFile, "  approval: disruptive\n", "")
	if why := reasonOf(s.admit()); !strings.Contains(why, "policy.approval is gone") {
		t.Errorf("it gives %s", why)
	}
}
