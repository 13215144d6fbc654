package fsm_test

import (
	"strings"
	"testing"

	"github.com/reckon/reckon/fsm"
)

func TestFirewallIsNotBlamedForALinkThatEtcdAnswers(t *testing.T) {
	from, to := fsm.HostID{Name: "h1", Address: "192.0.2.11"}, fsm.HostID{Name: "h2", Address: "192.0.2.12"}
	for failure, want := range map[string]string{
		"https://192.0.2.12:2380 gave no answer in 3s":               "open TCP port 2380",
		"https://192.0.2.12:2380: remote error: tls: internal error": "journalctl -u etcd on h2",
	} {
		message, fix := fsm.Link{To: to, Error: failure}.Describe(from)
		if !strings.Contains(message, failure) || !strings.Contains(fix, want) {
			t.Errorf("got %q with the fix %q, want a fix with %q", message, fix, want)
		}
	}
}
