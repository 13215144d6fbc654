package notify

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

func TestErrorsNameTheCauseAndNothingSecret(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/drop") {
			panic(http.ErrAbortHandler)
		}
		http.Redirect(w, r, "/drop/hunter2", http.StatusFound)
	})
	plain, secure := httptest.NewServer(echo), httptest.NewUnstartedServer(echo)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer plain.Close()
	defer secure.Close()
	for _, c := range []struct{ url, token, want string }{
		{"\ufeff" + plain.URL + "/hunter2 \r\n", "hunter2\r\n", "302 Found; reckon follows no redirect"},
		{plain.URL + "/drop/hunter2", "", "without an HTTP answer"},
		{secure.URL + "/hunter2", "", "unknown CA"},
		{strings.Replace(plain.URL, "http", "https", 1), "", "does not speak TLS"},
		{`"` + plain.URL + `/hunter2"`, "", "does not hold a URL"},
		{"", "", "does not hold a URL"},
		{plain.URL, "hunter2\nmore", "its header Authorization has a line break"},
	} {
		token, _ := json.Marshal(secretOf(t, c.token))
		receiver := config.Receiver{URL: secretOf(t, c.url), Headers: config.Vars{"Authorization": token}}
		err := post(t.Context(), receiver, eventOf(events.ClusterQuorumLost, nil), nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "127.0.0.1") {
			t.Errorf("%q gives %v, want %q and nothing of the secrets", c.url, err, c.want)
		}
	}
}

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	now := time.Date(2026, 12, 25, 6, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"30": 30 * time.Second, "Fri, 25 Dec 2026 06:02:00 GMT": 2 * time.Minute, "4000000000": time.Hour, "-1": 0, "soon": 0,
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%q gives %s, want %s", header, got, want)
		}
	}
}

func TestHostsTextCannotPingAChannelOrCrowdOutTheFix(t *testing.T) {
	message := "<!channel> @here a@everyone <@U1> & ops@admin " + strings.Repeat("é", 50_000)
	text := slackText(eventOf(events.HostBlocked, events.Block{Reason: "LowDisk", Message: message, Fix: "free some space"}), nil)
	const start = "⚠️ prod: blocked by LowDisk: &lt;!channel&gt; @\u200bhere a@\u200beveryone &lt;@\u200bU1&gt; &amp; ops@admin é"
	if !strings.HasPrefix(text, start) || !strings.HasSuffix(text, "; free some space") || utf8.RuneCountInString(text) > 4000 {
		t.Errorf("the text is %q", text)
	}
}

func TestTaskOutputGoesToNoReceiver(t *testing.T) {
	for _, format := range []config.MessageFormat{"", config.FormatSlack} {
		body, _, err := encode(format, eventOf(events.TaskFailed, events.Task{Name: "driver", Output: "hunter2", Stdout: "hunter2"}), nil)
		if err != nil || strings.Contains(string(body), "hunter2") || !strings.Contains(string(body), "driver") {
			t.Errorf("the body is %s, with the error %v", body, err)
		}
	}
}
