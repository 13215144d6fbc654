package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func compared(t *testing.T, from, to string, secrecy Secrecy) string {
	t.Helper()
	changes, err := compareSpecs([]byte(from), []byte(to), secrecy)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, c := range changes {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s %s", c.Kind, c.Path, c.From, c.To, c.Lines)), " "))
	}
	return strings.Join(lines, "\n")
}

func TestDiffNamesEachChangeByItsPath(t *testing.T) {
	for name, c := range map[string]struct{ from, to, want string }{
		"nothing": {`{"etcd": {"sans": ["a"]}}`, `{"etcd": {"sans": ["a"]}}`, ""},
		"keys": {
			`{"etcd": {"version": "3.5.36", "args": {"a": "1"}}}`, `{"etcd": {"version": "3.6.17", "sans": ["x"]}}`,
			"removed etcd.args.a \"1\"\nadded etcd.sans [\"x\"]\nchanged etcd.version \"3.5.36\" \"3.6.17\"",
		},
		"nodes go by name, not by place": {
			`{"nodes": [{"name": "b", "address": "2"}, {"name": "c", "address": "3"}]}`,
			`{"nodes": [{"name": "a", "address": "1"}, {"name": "b", "address": "2", "labels": {"x.io/y": "z"}}]}`,
			"added nodes[a] {\"address\":\"1\"}\nadded nodes[b].labels[\"x.io/y\"] \"z\"\nremoved nodes[c] {\"address\":\"3\"}",
		},
		"the order of tasks":          {`{"tasks": [{"name": "a"}, {"name": "b"}]}`, `{"tasks": [{"name": "b"}, {"name": "a"}]}`, `changed tasks ["a","b"] ["b","a"]`},
		"a null is not a missing key": {`{"v": {}}`, `{"v": {"k": null}}`, "added v.k null"},
		"a large number stays whole":  {`{"n": 9007199254740993}`, `{"n": 9007199254740992}`, "changed n 9007199254740993 9007199254740992"},
		"a reference is no secret":    {`{"password": {"env": "A"}}`, `{"password": {"file": "b"}}`, `changed password {"env":"A"} {"file":"b"}`},
	} {
		if diff := cmp.Diff(c.want, compared(t, c.from, c.to, Hide)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhatMayBeASecretShowsOnlyOnRequest(t *testing.T) {
	for _, spec := range []string{
		`{"addons": [{"name": "db", "chart": {"values": {"auth": {"rootPassword": "s3cret"}}}}]}`,
		`{"addons": [{"name": "db", "chart": {"values": {"credentials": {"ops": "s3cret"}}}}]}`,
		`{"addons": [{"name": "db", "chart": {"values": {"env": [{"name": "API_KEY", "value": "s3cret"}]}}}]}`,
		`{"addons": [{"name": "db", "chart": {"values": {"pem": "-----BEGIN PRIVATE KEY-----s3cret"}}}]}`,
		`{"addons": [{"name": "db", "chart": {"values": {"secretKeyBase": "s3cret", "tls.key": "s3cret", "secrets": {"db": "s3cret"}}}}]}`,
		`{"addons": [{"name": "db", "chart": {"values": {"args": ["--password=s3cret"], "config": "user ops\nword s3cret\n"}}}]}`,
		`{"nodes": [{"name": "w1", "vars": {"token": "s3cret", "DB_PASSWORD_PROD": "s3cret"}}]}`,
		`{"artifacts": {"mirror": "https://ops:s3cret@mirror.example"}}`,
		`{"tasks": [{"name": "t", "script": "login s3cret\n"}]}`,
		`{"tasks": [{"name": "t", "copy": {"content": "czNjcmV0Cg=="}}]}`,
		`{"files": {"/srv/a.yaml": "czNjcmV0Cg=="}}`,
	} {
		for _, pair := range [][2]string{{"{}", spec}, {spec, "{}"}} {
			if got := compared(t, pair[0], pair[1], Hide); got == "" || strings.Contains(got, "s3cret") || strings.Contains(got, "czNjcmV0") {
				t.Errorf("%s shows as %q", spec, got)
			}
			if got := compared(t, pair[0], pair[1], Reveal); !strings.Contains(got, "s3cret") {
				t.Errorf("%s is revealed as %q", spec, got)
			}
		}
	}
}

func TestBinaryFileHasNoLines(t *testing.T) {
	if got := compared(t, `{"files": {"a": "AAE="}}`, `{"files": {"a": "AAI="}}`, Reveal); got != "changed files.a" {
		t.Errorf("got %q", got)
	}
}
