package config

import "testing"

func TestScalarsKeepTheirText(t *testing.T) {
	for _, text := range []string{"1.30", "012345", "1e3", "no", "True", "0x1F", "1_000", "null", "2024-01-02"} {
		got := mustParse(t, head+"etcd: {version: 3.6.17, args: {a: "+text+"}}\n"+
			"nodes: [{name: a, address: a, roles: etcd, labels: {example.com/a.b: "+text+"}}]")
		equal(t, got.Etcd.Args, map[string]string{"a": text})
		equal(t, got.Nodes[0].Labels, map[string]string{"example.com/a.b": text})
	}
}

func TestWrongKeysAndShapesAreRefused(t *testing.T) {
	refusals{
		"wrong case":       {"apiversion: reckon/v1\nname: prod\n" + someEtcd + someNodes, `:1:1: unknown key "apiversion"; did you mean "apiVersion"?`},
		"snake case":       {withEtcd("{version: 3.6.17, data_dir: /data}"), `unknown key "data_dir" in etcd; did you mean "dataDir"?`},
		"unlike any":       {minimal + "artifacts: {colour: red}", `unknown key "colour" in artifacts; use mirror or hostsDownload`},
		"misplaced":        {head + someNodes + "etcd:\nversion: 3.6.17", `:5:1: unknown key "version"; it belongs under "etcd"`},
		"repeated":         {minimal + "name: other", `:5:1: key "name" is repeated in the file; join it with the one on line 2`},
		"repeated in args": {withEtcd("{version: 3.6.17, args: {a: 1, a: 2}}"), `key "a" is repeated in etcd.args`},
		"not a word":       {minimal + "ssh: {[user]: ops}", "a key in ssh is not a plain word"},
		"bad merge":        {minimal + "ssh: {<<: ops}", `"<<" merges only`},
		"not a mapping":    {"just words", `:1:1: the file must hold "key: value" pairs, not a single value`},
		"args as a list":   {withEtcd("{version: 3.6.17, args: [--a=1]}"), `etcd.args must hold "key: value" pairs, not a list`},
		"nodes as a map":   {head + someEtcd + "nodes:\n  a: {address: a}", `:4:1: nodes must be a list`},
		"list for a value": {withNodes("{name: a, address: [192.0.2.1], roles: etcd}"), "nodes[0].address must be a single value, not a list"},
		"no value":         {minimal + "ssh:\n  user:\n", ":6:8: ssh.user has no value"},
		"no flag value":    {withEtcd("{version: 3.6.17, args: {enable-pprof: }}"), "etcd.args.enable-pprof has no value"},
		"empty item":       {withNodes("{name: a, address: a, roles: etcd}", ""), "nodes[1] is empty"},
		"not a number":     {minimal + "policy: {concurrency: 1e3}", `policy.concurrency: "1e3" is not a whole number`},
		"no unit":          {minimal + "policy: {drainTimeout: 30}", `policy.drainTimeout: "30" is not a duration`},
		"foreign tag":      {minimal + "ssh: {user: !vault ops}", "ssh.user has a YAML tag"},
		"curly quotes":     {minimal + "ssh: {user: “ops”}", "ssh.user starts with a typographic quote"},
	}.run(t)
}

func TestAStrayKeyDoesNotHideAProblemWithTheRightOne(t *testing.T) {
	for _, keys := range []string{"prt: 22, port: 0", "port: 0, prt: 22"} {
		equal(t, len(problemsOf(t, minimal+"ssh: {"+keys+"}")), 2)
	}
}
