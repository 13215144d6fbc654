package config

import (
	"strings"
	"testing"
)

func TestReceiversHaveOneSpelling(t *testing.T) {
	got := jsonOf(t, mustParse(t, minimal+`
notifications:
  - {name: chat, url: {env: CHAT}, format: slack, types: default}
  - name: audit
    url: {file: url}
    format: cloudevents
    types: [Reckon.Action.Failed, "member, *.blocked", member, default]
    headers: {authorization: {file: token}, x-team: 7, X-Site: east}
`))
	_, got, _ = strings.Cut(got, `"notifications":`)
	equal(t, got, `[{"name":"audit","url":{"file":"/site/url"},"types":["*.blocked","action.failed","default","member"],`+
		`"headers":{"Authorization":{"file":"/site/token"},"X-Site":"east","X-Team":"7"}},{"name":"chat","url":{"env":"CHAT"},"format":"slack"}]}`)
}

func TestNoReceiversLeaveTheRevisionAsItWas(t *testing.T) {
	for _, none := range []string{"notifications:", "notifications: []"} {
		equal(t, jsonOf(t, mustParse(t, minimal+"\n"+none)), jsonOf(t, mustParse(t, minimal)))
	}
}

func TestBadReceiversAreRefusedWithoutQuotingASecret(t *testing.T) {
	with := func(keys string) string { return minimal + "\nnotifications: [{" + keys + "}]\n" }
	const good = "name: a, url: {env: URL}, "
	cases := refusals{
		"no name":       {with("url: {env: URL}"), "name: on-call"},
		"bad name":      {with("name: On Call, url: {env: URL}"), "lower-case letters"},
		"same name":     {with(good + "}, {" + good), "another receiver is named a"},
		"no url":        {with("name: a"), "url: {env: WEBHOOK_URL}"},
		"plain url":     {with("name: a, url: 'https://example.com/hunter2'"), "must be {env: NAME} or {file: PATH}"},
		"url as a file": {with("name: a, url: {file: 'https://example.com/hunter2'}"), "save the URL in a file"},
		"url as a name": {with("name: a, url: {env: 'https://example.com/hunter2'}"), "name of an environment variable"},
		"format":        {with(good + "format: teams"), "slack"},
		"no types":      {with(good + "types: []"), "is empty"},
		"unknown type":  {with(good + "types: [blocked]"), `"blocked" matches no type`},
		"credential":    {with(good + "headers: {x-api-key: hunter2}"), "stays out of this file"},
		"header's name": {with(good + "headers: {'X Team': a}"), "no header's name"},
		"own header":    {with(good + "headers: {host: a}"), "sets Host itself"},
		"header twice":  {with(good + "headers: {x-a: a, X-A: b}"), "given twice"},
		"two lines":     {with(good + `headers: {X-A: "hunter2\nb"}`), "one line of text"},
		"no secret":     {with(good + "headers: {X-A: {value: hunter2}}"), "one line of text"},
	}
	cases.run(t)
	for name, c := range cases {
		if text := problemsOf(t, c.content).Error(); strings.Contains(text, "hunter2") {
			t.Errorf("%s: the secret is in %q", name, text)
		}
	}
}
