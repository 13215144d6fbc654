package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// The parts of a valid file: head is lines 1 and 2, and the others one line each.
const (
	head      = "apiVersion: reckon/v1\nname: prod\n"
	someEtcd  = "etcd: {version: 3.6.17}\n"
	someNodes = "nodes: [{name: a, address: 192.0.2.1, roles: [etcd]}]\n"
	minimal   = head + someEtcd + someNodes
)

// withNodes returns a file whose nodes start on line 5, at column 3.
func withNodes(entries ...string) string {
	return head + someEtcd + "nodes:\n- " + strings.Join(entries, "\n- ") + "\n"
}

// withEtcd returns a file whose etcd section is on line 4.
func withEtcd(section string) string { return head + someNodes + "etcd: " + section + "\n" }

func mustParse(t *testing.T, content string) *Cluster {
	t.Helper()
	file, err := Parse("/site/cluster.yaml", []byte(content))
	if err != nil {
		t.Fatalf("Parse:\n%v\nin:\n%s", err, content)
	}
	return file.Cluster
}

func problemsOf(t *testing.T, content string) Problems {
	t.Helper()
	_, err := Parse("cluster.yaml", []byte(content))
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("Parse gave %v, want problems in:\n%.2000s", err, content)
	}
	return problems
}

// refusals are files with exactly one problem, and a part of its text.
type refusals map[string]struct{ content, want string }

func (cases refusals) run(t *testing.T) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if got := problemsOf(t, c.content); len(got) != 1 || !strings.Contains(got.Error(), c.want) {
				t.Errorf("got:\n%v\nwant one problem with:\n%s", got, c.want)
			}
		})
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

func jsonOf(t *testing.T, cluster *Cluster) string {
	t.Helper()
	encoded, err := json.Marshal(cluster)
	must(t, err)
	return string(encoded)
}

func TestSmallestFileGetsTheDefaults(t *testing.T) {
	equal(t, jsonOf(t, mustParse(t, minimal)), `{"apiVersion":"reckon/v1","name":"prod",`+
		`"nodes":[{"name":"a","address":"192.0.2.1","internalAddress":"192.0.2.1","roles":["etcd"],"ssh":{"hostKeys":"strict"}}],`+
		`"etcd":{"version":"3.6.17","dataDir":"/var/lib/etcd","backup":{"every":"6h0m0s","keep":28,"hostDir":"/var/lib/reckon-host/backups"}},`+
		`"certificates":{"validity":"8760h0m0s","renewBefore":"2920h0m0s"},`+
		`"policy":{"concurrency":50,"maxUnavailable":"10%","maxRemovals":3,"drainTimeout":"10m0s","approval":"large"}}`)
}

func TestWrittenValuesReplaceTheDefaults(t *testing.T) {
	got := mustParse(t, minimal+`
certificates: {validity: 90m}
policy: {concurrency: 2, maxUnavailable: 04, maxRemovals: 0, drainTimeout: 30s, approval: always}
`)
	equal(t, got.Certificates, Certificates{Duration{90 * time.Minute}, Duration{30 * time.Minute}})
	equal(t, got.Policy, Policy{Concurrency: 2, MaxUnavailable: "4", DrainTimeout: Duration{30 * time.Second}, Approval: ApprovalAlways})
}

const clean = `apiVersion: reckon/v1
name: prod
ssh:
  user: ops
  port: 2222
nodes:
  - name: cp1
    address: 2001:db8::1
    roles: [etcd]
  - name: cp2
    address: 2001:db8::2
    roles: [etcd]
etcd:
  version: 3.6.17
  sans: [a.example.com, b.example.com]
  args:
    snapshot-count: 5000
`

func TestFilesThatMeanTheSameGiveTheSameJSON(t *testing.T) {
	edit := func(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		must(t, err)
		return text
	}
	const etcd = "etcd: {version: 3.6.17, sans: [a.example.com, b.example.com], args: {snapshot-count: 5000}}\n"
	want := jsonOf(t, mustParse(t, clean))
	for name, content := range map[string]string{
		"byte-order mark":      "\ufeff" + clean,
		"UTF-16 LE":            utf16(unicode.LittleEndian),
		"UTF-16 BE":            utf16(unicode.BigEndian),
		"CRLF":                 edit("\n", "\r\n"),
		"CR":                   edit("\n", "\r"),
		"no final line break":  strings.TrimSpace(clean),
		"document markers":     "---\n" + clean + "...\n",
		"empty documents":      "---\n# about\n---\n" + clean + "---\n",
		"version with v":       edit("3.6.17", "v3.6.17"),
		"quoted numbers":       edit("2222", `"2222"`, "5000", "'5000'"),
		"standard tags":        edit("5000", "!!str 5000"),
		"upper-case node name": edit("cp1", "CP1"),
		"IPv6 spellings":       edit("2001:db8::1", "2001:0DB8:0:0:0:0:0:1", "2001:db8::2", `"[2001:db8::2]"`),
		"role without a list":  edit("[etcd]", "etcd"),
		"repeated role":        edit("[etcd]", "[etcd, etcd]"),
		"dashes on a flag":     edit("snapshot-count", "--snapshot-count"),
		"sans in disorder":     edit("a.example.com, b.example.com", "B.example.com., a.example.com, b.example.com"),
		"nodes in disorder":    edit("cp1", "cp2", "cp2", "cp1", "::1", "::2", "::2", "::1"),
		"defaults written out": clean + "  dataDir: /var/lib/etcd/\ncertificates: {validity: 525600m, renewBefore: 2920h}\n",
		"empty sections":       edit("[etcd]", "[etcd]\n    labels: {}") + "policy:\nartifacts: {}\n",
		"range": head + etcd + `nodes:
  - {name: "cp[1:2]", address: "2001:db8::[1:2]", roles: etcd, ssh: {user: ops, port: 2222}}`,
		"anchors and merge keys": head + etcd + `nodes:
  - &first {name: cp1, address: "2001:db8::1", roles: &roles [etcd], ssh: {user: ops, port: 2222}}
  - name: cp2
    <<: [{address: "2001:db8::2"}, *first]
    roles: *roles`,
		"JSON": `{
	"apiVersion":"reckon\/v1", "name":"prod", "ssh":{"user":"ops","port":2222},
	"nodes":[{"name":"cp[1:2]","address":"2001:db8::[1:2]","roles":["etcd"]}],
	"etcd":{"version":"3.6.17","sans":["a.example.com","b.example.com"],"args":{"snapshot-count":5000}}
}`,
		"its own JSON": want,
	} {
		t.Run(name, func(t *testing.T) { equal(t, jsonOf(t, mustParse(t, content)), want) })
	}
}

func TestAllProblemsComeAtOnceInFileOrder(t *testing.T) {
	got := problemsOf(t, `policy: {concurrency: 0}
apiVersion: reckon/v1
name: prod
nodes:
  - name: a
    adress: 192.0.2.1
    roles: [ectd]
etcd:
  version: 3.6
`)
	equal(t, got.Error(), `cluster.yaml:1:23: policy.concurrency is 0; make it at least 1
cluster.yaml:6:5: unknown key "adress" in nodes[0]; did you mean "address"?
cluster.yaml:7:13: nodes[0].roles[0]: unknown value "ectd"; did you mean "etcd"?
cluster.yaml:9:12: etcd.version: "3.6" is not a full version; write all three numbers, as in 3.6.17`)
}

func TestLoadGivesTheAbsolutePathAndTheDigest(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	writeFile(t, "cluster.yaml", minimal)
	file, err := Load("cluster.yaml")
	must(t, err)
	equal(t, file.Path, filepath.Join(dir, "cluster.yaml"))
	equal(t, file.Digest, Digest([]byte(minimal)))
	equal(t, Digest([]byte("abc")), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
}

func TestLoadExplainsWhatItCannotRead(t *testing.T) {
	t.Chdir(t.TempDir())
	_, err := Load("gone.yaml")
	if !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want fs.ErrNotExist", err)
	}
	equal(t, err.Error(), "cannot read gone.yaml: no such file or directory; check the path")
	if _, err = Load("."); err == nil {
		t.Fatal("a folder was loaded")
	}
	equal(t, err.Error(), "cannot read .: it is a folder; name the YAML file in it")
}

func TestExampleIsValidAsItStands(t *testing.T) {
	file, err := Parse("cluster.yaml", Example())
	must(t, err)
	equal(t, len(file.Cluster.Nodes), 5)
	equal(t, file.Warnings, nil)
}

func uncommentedExample() string {
	return regexp.MustCompile(`(?m)^( *)# ( *[a-zA-Z3.-]+:( |$))`).ReplaceAllString(string(Example()), "$1$2")
}

func TestExampleIsValidWithItsKeysUncommented(t *testing.T) {
	got := mustParse(t, uncommentedExample())
	defaults := mustParse(t, string(Example()))
	equal(t, got.Nodes[2].InternalAddress, "198.51.100.13")
	equal(t, got.Certificates, defaults.Certificates)
	got.Policy.Windows, got.Policy.Canary = nil, nil // those are examples
	equal(t, got.Policy, defaults.Policy)
	got.Etcd.Backup.To, got.Etcd.Backup.S3 = "", nil // those are examples
	equal(t, got.Etcd.Backup, defaults.Etcd.Backup)
}

func TestExampleGivesEtcdAloneAsItSays(t *testing.T) {
	kubernetes := regexp.MustCompile(`(?m)^(kubernetes:|  - name: w).*\n(  .*\n)*|, control-plane`)
	got := mustParse(t, kubernetes.ReplaceAllString(string(Example()), ""))
	equal(t, got.Kubernetes, nil)
	equal(t, len(got.Nodes), 3)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"", minimal, clean, example, wholeKubernetes, withExternal("endpoints: a"), "&a [*a]", "<<: {<<: [x]}", "\xff\xfea\x00",
		minimal + "ssh: {password: {file: ~/p}, proxyJump: 'a@b:22,c'}\nartifacts: {mirror: 'file:///m'}",
		withBackup("{to: 's3://bucket/a/', s3: {endpoint: 'h:9000', region: r, accessKey: {env: A}, secretKey: {file: s}}}"), withBackup("off"),
		withNodes(`&n {name: "w[08:10]", address: "[::ffff:192.0.2.1]", roles: etcd, labels: {a/b: ~}}`, "{<<: *n}"),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Parse("/site/cluster.yaml", content)
		if err == nil {
			// What a revision stores is itself a file, and means the same, unless it holds
			// other files, or says that backups are off by leaving them out.
			if etcd := file.Cluster.Etcd; file.Cluster.Files != nil || etcd.Backup == nil && etcd.External == nil {
				return
			}
			stored := jsonOf(t, file.Cluster)
			equal(t, jsonOf(t, mustParse(t, asFile(t, file.Cluster))), stored)
			return
		}
		for _, problem := range problemsOf(t, string(content)) {
			if problem.Message == "" || !printable(problem.Message) {
				t.Errorf("the message %q is not one plain line", problem.Message)
			}
		}
	})
}

func TestSettleAtItsDefaultMakesNoNewRevision(t *testing.T) {
	for text, want := range map[string]time.Duration{"": 15 * time.Second, "policy: {settle: 15s}": 15 * time.Second, "policy: {settle: 0s}": 0, "policy: {settle: 2m}": 2 * time.Minute} {
		file, err := Parse("cluster.yaml", []byte(minimal+text))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, file.Cluster.Policy.SettleTime(), want)
		equal(t, file.Cluster.Policy.Settle == nil, want == 15*time.Second)
	}
}
