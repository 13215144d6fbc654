package support

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/reckon/reckon/config"
)

func encode(v value) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func TestKnownSecretIsFoundHoweverItIsWritten(t *testing.T) {
	const secret = `pä$$ "w/rd"&?>`
	f := newFilter()
	f.add(secret)
	forms := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), url.QueryEscape(url.PathEscape(secret)),
		strconv.Quote(strconv.Quote(secret)), encode(secret), hex.EncodeToString([]byte(secret)),
	}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
			encoded := encoding.EncodeToString([]byte(user + secret + "\n"))
			forms = append(forms, encoded, url.QueryEscape(encoded))
		}
	}
	for _, form := range forms {
		if !f.suspects("it said " + form + " and ended") {
			t.Errorf("%s passes", form)
		}
	}
}

func TestUnknownSecretsAreToldByTheirLooks(t *testing.T) {
	for line, want := range map[string]bool{
		`joining with abcdef.0123456789abcdef`:                                        true,
		`GET https://ops:letmein@example.com/v2`:                                      true,
		`msg="{\"password\":\"letmein\"}"`:                                            true,
		`DB_PASSWORD=letmein`:                                                         true,
		`Authorization: Basic b3Bz`:                                                   true,
		`got eyJhbGciOiJSUzI1NiIsImtpZCI6IkFCQ0QifQ.e30.x`:                            true,
		`-----BEGIN EC PRIVATE KEY-----`:                                              true,
		`its key is SHA256:q1ZkAbCdEfGhIjKlMnOpQrStUvWxYz0123456789abc`:               false,
		`open /var/lib/kubelet/pods/0f3c2a9e5d7b41c8a6e2f1d0b9c87a65/volumes: denied`: false,
		`"RemoveStaleState: removing container" podUID="0f3c2a9e5d7b41c8a6e2f1d0b9c"`: false,
	} {
		if got := newFilter().suspects(line); got != want {
			t.Errorf("%s: suspected is %v", line, got)
		}
	}
}

func TestLineThatIsLeftOutKeepsItsTimeAndPlace(t *testing.T) {
	f := newFilter()
	lines := []string{"2026-01-31T14:00:00.5+0000 h1 kubelet[7]: E0131 14:00:00.500000       7 kubelet.go:12] token=letmein", "plain \x1b[2J", "AbC==", "-----END EC PRIVATE KEY-----"}
	const outline = "2026-01-31T14:00:00.5+0000 E0131 14:00:00.500000       7 kubelet.go:12] (left out)\n"
	if got := f.lines(lines, false); got != outline+"plain  [2J\n(left out)\n(left out)\n" {
		t.Errorf("the log is:\n%s", got)
	}
	if got := f.lines([]string{strings.Repeat("x", splitLine) + " half of a", "secret", "next"}, false); got != "(left out)\n(left out)\nnext\n" {
		t.Errorf("a split line ends in %q", got[max(0, len(got)-80):])
	}
	if got := f.lines(lines[:2], true); got != outline+"(left out)\n" {
		t.Errorf("its outline is:\n%s", got)
	}
}

func TestWhatUsersWriteIsLeftOutOfTheRevisionAndLookedForInLogs(t *testing.T) {
	spec := &config.Cluster{
		Name:  "north1234",
		Vars:  config.Vars{"pin": []byte("73310942"), "phrase": []byte(`"correct horse"`)},
		Etcd:  config.Etcd{Args: map[string]string{"quota-backend-bytes": "4096", "auth-token": "lettersonly"}},
		Tasks: []config.Task{{Name: "greet", Script: "login north1234 in5cript; PASSWORD='two words'", Copy: &config.Copy{Content: []byte("justaword\n")}}},
		Files: map[string][]byte{"/a.yaml": []byte("kind: Secret\ndata: {a: ZnJvbWRhdGE=}\n---\nenv: [{name: DB_PASS, value: fromenv}]")},
	}
	f := newFilter()
	newGuesser(f, spec).spec(spec)
	revision := encode(f.revision(spec))
	for _, secret := range []string{"73310942", "correct horse", "lettersonly", "in5cript", "two words", "justaword", "fromdata", "fromenv"} {
		if strings.Contains(revision, secret) || !f.suspects("saw "+secret) {
			t.Errorf("%s passes; the revision is %s", secret, revision)
		}
	}
	for _, kept := range []string{`"north1234"`, `"greet"`, `"quota-backend-bytes":"4096"`} {
		if !strings.Contains(revision, kept) {
			t.Errorf("%s is not in %s", kept, revision)
		}
	}
}

func TestRecordsLoseWhatMayQuoteASecret(t *testing.T) {
	record := func(f *filter, reason string) string {
		return encode(f.record(object{"name": "h1", "reason": reason, "message": "it said so", "output": "so"}, "", false))
	}
	const whole = `{"message":"it said so","name":"h1","output":"(left out)","reason":"Unreachable"}`
	f := newFilter()
	if got := record(f, "Unreachable"); got != whole {
		t.Errorf("a block is %s", got)
	}
	if got := record(f, "AddonFailed"); strings.Contains(got, "said") {
		t.Errorf("an addon's block is %s", got)
	}
	f.unreadable["$TOKEN"] = true
	if got := record(f, "Unreachable"); got != strings.Replace(whole, "it said so", leftOut, 1) {
		t.Errorf("with an unreadable secret, a block is %s", got)
	}
}
