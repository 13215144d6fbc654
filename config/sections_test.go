package config

import (
	"strings"
	"testing"
)

func TestBadSectionsAreRefused(t *testing.T) {
	named := func(name string) string { return strings.Replace(minimal, "prod", name, 1) }
	mirror := func(text string) string { return minimal + "artifacts: {mirror: '" + text + "'}" }
	refusals{
		"no apiVersion":      {"name: prod\n" + someEtcd + someNodes, ":1:1: apiVersion is missing; add it, as in apiVersion: reckon/v1"},
		"other apiVersion":   {strings.Replace(minimal, "v1", "v2", 1), `did you mean "reckon/v1"?`},
		"no name":            {named(`""`), "name is missing"},
		"upper-case name":    {named("Prod"), `:2:7: name: "Prod" cannot name a cluster`},
		"dotted name":        {named("a.b"), "cannot name a cluster"},
		"long name":          {named(strings.Repeat("a", 33)), "use up to 32"},
		"short validity":     {minimal + "certificates: {validity: 59s}", "certificates.validity is 59s; make it at least 1m"},
		"late renewal":       {minimal + "certificates: {renewBefore: 0s}", "make it longer than 0s"},
		"endless renewal":    {minimal + "certificates: {validity: 1h, renewBefore: 60m}", "make it shorter than the validity of 1h"},
		"negative":           {minimal + "policy: {maxRemovals: -1}", "make it 0 or more"},
		"no time to drain":   {minimal + "policy: {drainTimeout: 0s}", "make it longer than 0s"},
		"negative settle":    {minimal + "policy: {settle: -1s}", "make it 0s or longer"},
		"over 100%":          {minimal + "policy: {maxUnavailable: 101%}", `"101%" is not an amount`},
		"none unavailable":   {minimal + "policy: {maxUnavailable: 0}", `"0" is not an amount`},
		"approval":           {minimal + "policy: {approval: never}", `unknown value "never"; use large, disruptive or always`},
		"mirror scheme":      {mirror("s3://bucket"), "cannot download from s3://"},
		"mirror host":        {mirror("https:///path"), "the URL has no host"},
		"mirror one slash":   {mirror("https:/mirror.example.com"), "the URL has no host"},
		"mirror file host":   {mirror("file://srv/mirror"), "needs three slashes"},
		"hosts and a folder": {minimal + "artifacts: {mirror: bundle, hostsDownload: true}", "hosts cannot download from a folder"},
	}.run(t)
}

func TestHostsDownloadFromUpstreamOnlyIfAsked(t *testing.T) {
	for section, want := range map[string]bool{
		"":                    false,
		"hostsDownload: true": true,
		"mirror: bundle":      false,
		"mirror: 'file:///m'": false,
		"mirror: 'https://m'": true,
		"mirror: 'https://m', hostsDownload: false": false,
	} {
		equal(t, mustParse(t, minimal+"artifacts: {"+section+"}").Artifacts.DownloadedByHosts(), want)
	}
	equal(t, mustParse(t, minimal+"artifacts: {hostsDownload: false}").Artifacts, Artifacts{})
}

func TestMirrorHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"mirror/":                          "/site/mirror",
		"file:///srv/my%20mirror/":         "/srv/my mirror",
		"HTTPS://Mirror.example.com/Etcd/": "https://mirror.example.com/Etcd",
		"http://[2001:db8::1]:8080":        "http://[2001:db8::1]:8080",
	} {
		equal(t, mustParse(t, minimal+"artifacts: {mirror: '"+text+"'}").Artifacts.Mirror, want)
	}
}

func TestHostAliasesHaveOneSpellingAndNeedNoKubernetes(t *testing.T) {
	got := mustParse(t, minimal+"hostAliases: {Registry.Example.com.: 192.0.2.5, b: '2001:DB8:0::5'}")
	equal(t, got.HostAliases, map[string]string{"registry.example.com": "192.0.2.5", "b": "2001:db8::5"})
}

func TestBadHostAliasesAreRefused(t *testing.T) {
	with := func(pairs string) string { return minimal + "hostAliases: {" + pairs + "}" }
	refusals{
		"reversed":    {with("192.0.2.5: a"), ":5:15: hostAliases: 192.0.2.5 is an address; put the name first"},
		"two names":   {with("a b: 192.0.2.5"), `"a b" is not a DNS name`},
		"localhost":   {with("localhost: 192.0.2.5"), "use another name"},
		"twice":       {with("a: 192.0.2.5, A: 192.0.2.6"), "a is given twice"},
		"to a name":   {with("a: b"), `hostAliases.a: "b" is not an IP address`},
		"unspecified": {with("a: 0.0.0.0"), "is not the address of one host"},
	}.run(t)
}
