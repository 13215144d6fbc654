package config

import (
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func withBackup(section string) string { return withEtcd("{version: 3.6.17, backup: " + section + "}") }

func TestBackupsAreOnUnlessTurnedOff(t *testing.T) {
	defaults := &Backup{Every: Duration{6 * time.Hour}, Keep: 28, HostDir: "/var/lib/reckon-host/backups"}
	for section, want := range map[string]*Backup{
		"": defaults, "{}": defaults, "true": defaults, "{enabled: yes, to: '', s3: {}}": defaults,
		"false": nil, "off": nil, "{enabled: false, every: 1h, to: 's3://bucket'}": nil,
		"{every: 5m, keep: 1, hostDir: /var/lib/etcd-backups/}": {Every: Duration{5 * time.Minute}, Keep: 1, HostDir: "/var/lib/etcd-backups"},
	} {
		equal(t, mustParse(t, withBackup(section)).Etcd.Backup, want)
	}
}

func TestDestinationHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"backups/":                  "/site/backups",
		"/mnt/a:b@c":                "/mnt/a:b@c",
		"file:///mnt/my%20backups/": "/mnt/my backups",
		"S3://my.bucket/":           "s3://my.bucket",
		"s3://bucket/Site=1/etcd/":  "s3://bucket/Site=1/etcd",
	} {
		got := mustParse(t, withBackup("{to: '"+text+"'}")).Etcd.Backup
		equal(t, got.To, want)
		equal(t, got.S3 != nil, strings.HasPrefix(want, "s3://"))
	}
}

func TestBucketKeepsItsCAAndOnlyTheNamesOfItsKeys(t *testing.T) {
	dir := t.TempDir()
	ca, certificate := filepath.Join(dir, "ca.crt"), newCertificate(t)
	writeFile(t, ca, certificate)
	got := mustParse(t, withBackup("{to: 's3://bucket', s3: {endpoint: 'S3.example.com:9000/', region: eu-1, "+
		"accessKey: {env: KEY}, secretKey: {file: s3}, caFile: "+ca+"}}"))
	equal(t, got.Etcd.Backup.S3, &S3{
		Endpoint: "https://s3.example.com:9000", Region: "eu-1", AccessKey: Secret{Env: "KEY"}, SecretKey: Secret{File: "/site/s3"}, CAFile: ca,
	})
	equal(t, got.Files, map[string][]byte{ca: []byte(certificate)})
}

func TestUnwiseBackupsDrawAWarning(t *testing.T) {
	warnsOf(t, withBackup("{every: 1s}"), "make it at least 5m")
	warnsOf(t, withBackup("{to: 's3://bucket', s3: {endpoint: 'http://a'}}"), "is plain HTTP")
}

func TestBadBackupsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "a.crt", newCertificate(t))
	to := func(text string) string { return withBackup("{to: '" + text + "'}") }
	s3 := func(keys string) string { return withBackup("{to: 's3://bucket', s3: {" + keys + "}}") }
	refusals{
		"a word":            {withBackup("daily"), `etcd.backup must be false or hold "key: value" pairs`},
		"not nested":        {withEtcd("{version: 3.6.17, keep: 3}"), `it belongs under "backup"`},
		"too often":         {withBackup("{every: 0s}"), "etcd.backup.every is 0s; make it at least 1s"},
		"days":              {withBackup("{every: 1d}"), `"1d" is not a duration`},
		"none kept":         {withBackup("{keep: 0}"), "etcd.backup.keep is 0; make it at least 1"},
		"external":          {strings.Replace(withExternal("endpoints: a"), "external", "backup: {}, external", 1), "etcd.backup is for an etcd that reckon builds"},
		"shell in hostDir":  {withBackup("{hostDir: '/srv/$(id)'}"), "not a plain absolute path"},
		"unclean hostDir":   {withBackup("{hostDir: /var/lib/reckon-host/backups/..}"), "not a clean path"},
		"shared hostDir":    {withBackup("{hostDir: /mnt}"), "such as /mnt/etcd-backups"},
		"volatile hostDir":  {withBackup("{hostDir: /tmp/b}"), "/tmp is lost at boot"},
		"reckon's hostDir":  {withBackup("{hostDir: /var/lib/reckon-host/snapshots}"), "cannot be kept there"},
		"kubelet's hostDir": {withBackup("{hostDir: /var/lib/kubelet/b}"), "cannot be kept there"},
		"the data folder":   {withBackup("{hostDir: /var/lib/etcd}"), "overlaps the data folder"},
		"in the data":       {withBackup("{hostDir: /var/lib/etcd/b}"), "overlaps the data folder"},
		"above the data":    {withEtcd("{version: 3.6.17, dataDir: /data/etcd, backup: {hostDir: /data}}"), "overlaps the data folder /data/etcd"},
		"other scheme":      {to("gs://bucket"), "mount any other storage first"},
		"as for scp":        {to("nas:/backups"), "mount any other storage first"},
		"web address":       {to("https://s3.example.com/bucket"), "put its server in s3.endpoint"},
		"server as bucket":  {to("s3://192.0.2.1:9000/bucket"), "put the server in s3.endpoint"},
		"no bucket":         {to("s3://"), "the name of a bucket"},
		"upper-case bucket": {to("s3://Bucket"), "the name of a bucket"},
		"unclean prefix":    {to("s3://bucket/a/../b"), "not a plain path"},
		"file with a host":  {to("file://mnt/backups"), "needs three slashes"},
		"s3 for a folder":   {withBackup("{s3: {region: a}}"), "etcd.backup.s3 is for a bucket"},
		"misspelt to":       {withBackup("{too: 's3://bucket', s3: {region: a}}"), `did you mean "to"?`},
		"endpoint's path":   {s3("endpoint: a/bucket"), "cannot have a path"},
		"HTTP and a CA":     {s3("endpoint: 'http://a', caFile: a.crt"), "no use for caFile"},
		"region":            {s3("region: EU West"), "not the name of a region"},
		"half the keys":     {s3("accessKey: {env: A}"), "etcd.backup.s3.secretKey is missing"},
	}.run(t)
}

func TestRefusalsOfBackupsQuoteNoKey(t *testing.T) {
	for _, section := range []string{
		"{to: 's3://id:hunter2/x@bucket'}", "{to: 's3://bucket?key=hunter2'}", "{to: 'sftp://a:hunter2@b'}", "{to: 'file://a:hunter2@b/c'}", "'s3://a:hunter2@b'",
		"{to: 's3://bucket', s3: {endpoint: 'https://id:hunter2@a'}}", "{to: 's3://bucket', s3: {accessKey: {env: A}, secretKey: hunter2}}",
	} {
		if got := problemsOf(t, withBackup(section)); len(got) != 1 || strings.Contains(got.Error(), "hunter2") {
			t.Errorf("%s: got %v, want one problem without the key", section, got)
		}
	}
}
