package config

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

const defaultHostDir = "/var/lib/reckon-host/backups"

// backupSection is [Backup] as it is written.
type backupSection struct {
	Enabled bool     `json:"enabled" doc:"With false, there are no backups."`
	Every   Duration `json:"every" doc:"The time between backups."`
	Keep    int      `json:"keep" doc:"How many backups to keep. Older ones are pruned."`
	HostDir string   `json:"hostDir" doc:"The folder on each member for its own snapshots."`
	To      string   `json:"to" doc:"Where to store backups: a folder on the machine that runs reckon, or s3://bucket[/prefix]. By default, the folder backups in the state folder."`
	S3      S3       `json:"s3" doc:"How to reach the bucket."`

	Continuous bool     `json:"continuous" doc:"Have the daemon record every write between backups, so that any moment can be restored."`
	Recipients []string `json:"recipients" doc:"Public keys (age or SSH) whose private keys can decrypt a backup, in addition to the key file. By default the SSH login key, if that key alone gives root on every member and control plane."`
}

// shortBackup reads "backup: false".
func (s shaper) shortBackup(path, text string) any {
	enabled, err := parseBool(text)
	if err != nil {
		return s.refuse(path, `%s must be false or hold "key: value" pairs, as in backup: {every: 1h, to: /mnt/backups}`)
	}
	return map[string]any{"enabled": enabled}
}

// backup takes an empty dataDir for one that was refused.
func (c checker) backup(written backupSection, dataDir string) *Backup {
	const every, keep, hostDir, to, s3 = "etcd.backup.every", "etcd.backup.keep", "etcd.backup.hostDir", "etcd.backup.to", "etcd.backup.s3"
	if !written.Enabled {
		return nil
	}
	backup := &Backup{Every: written.Every, Keep: written.Keep, NotContinuous: !written.Continuous, Recipients: c.recipients("etcd.backup.recipients", written.Recipients)}
	if backup.Every.Duration < time.Second {
		c.errorf(every, "%s is %s; make it at least 1s, or turn backups off with enabled: false", every, backup.Every)
	} else if backup.Every.Duration < 5*time.Minute {
		c.warnf(every, "%s is %s, and each snapshot reads all of etcd's data; make it at least 5m", every, backup.Every)
	}
	if backup.Keep < 1 {
		c.errorf(keep, "%s is %d; make it at least 1, or turn backups off with enabled: false", keep, backup.Keep)
	}
	var err error
	backup.HostDir, err = parseHostDir(written.HostDir, dataDir)
	c.check(hostDir, err)

	backup.To, err = parseDestination(c.dir, written.To)
	switch {
	case !c.check(to, err) || !c.usable(to):
	case strings.HasPrefix(backup.To, "s3://"):
		backup.S3 = c.s3(s3, written.S3)
	case written.S3 != S3{}:
		c.keyErrorf(s3, "%s is for a bucket, but backups go to a folder; add one, as in to: s3://bucket/prefix, or remove this", s3)
	}
	return backup
}

func parseHostDir(text, dataDir string) (string, error) {
	dir, err := parseHostPath(text)
	switch {
	case err != nil || within(dir, defaultHostDir):
		return dir, err
	case slices.Contains(sharedFolders, dir):
		return "", fmt.Errorf("%s is a system folder; give snapshots a folder of their own, such as %s", dir, path.Join(dir, "etcd-backups"))
	case dataDir != "" && (within(dir, dataDir) || within(dataDir, dir)):
		return "", fmt.Errorf("%s overlaps the data folder %s, so snapshots would share the data's fate; use a folder apart from it, such as %s", dir, dataDir, defaultHostDir)
	}
	for _, closed := range slices.Concat(closedFolders, nodeFolders) {
		if within(dir, closed) {
			return "", fmt.Errorf("%s is lost at boot or has another use, so snapshots cannot be kept there; use a folder such as %s", closed, defaultHostDir)
		}
	}
	return dir, nil
}

var (
	// remotePattern is how scp and rsync name a folder on another machine, and how a URL starts.
	remotePattern = regexp.MustCompile(`^[^/]*:`)
	bucketPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{1,61}[a-z0-9]$`)
	prefixPattern = regexp.MustCompile(`^(/[\w.=+-]+)*$`)
	regionPattern = regexp.MustCompile(`^[\w.-]*$`)
)

// parseDestination returns an absolute folder or an s3:// URL, without a final slash.
// Its errors do not quote a URL, which may hold a key.
func parseDestination(dir, text string) (string, error) {
	if !remotePattern.MatchString(text) {
		return absolutePath(dir, text)
	}
	scheme, rest, _ := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case scheme == "http", scheme == "https":
		return "", errors.New("a bucket is named as s3://bucket/prefix; write that, and put its server in s3.endpoint")
	case scheme != "s3" && scheme != "file":
		return "", errors.New("backups go to a folder on this machine or to s3://bucket/prefix; write one of those, and mount any other storage first")
	// A secret key may hold a slash, so url.Parse would take it for a path.
	case scheme == "s3" && strings.Contains(rest, "@"):
		return "", errors.New("the URL holds credentials, which would be stored in the log; give them as the secrets s3.accessKey and s3.secretKey")
	case strings.ContainsAny(rest, "?#"):
		return "", errors.New(`the URL cannot have a part after "?" or "#"; remove it, and put a bucket's settings under s3`)
	case scheme == "s3":
		return parseBucketURL(rest)
	}
	u, err := url.Parse(text)
	if err != nil {
		return "", errors.New("this is not a valid URL; write the folder's path alone, as in /mnt/backups")
	}
	return folderOfURL(u, "/mnt/backups")
}

// parseBucketURL takes what follows "s3://".
func parseBucketURL(text string) (string, error) {
	text = strings.TrimRight(text, "/")
	bucket, _, _ := strings.Cut(text, "/")
	prefix := text[len(bucket):]
	_, isIP := parseIP(bucket)
	switch {
	case isIP, strings.Contains(bucket, ":"), strings.HasSuffix(bucket, ".amazonaws.com"):
		return "", errors.New("the URL starts with a server; write s3://bucket/prefix, and put the server in s3.endpoint")
	case !bucketPattern.MatchString(bucket), strings.Contains(bucket, ".."):
		return "", errors.New("the URL does not start with the name of a bucket, which has 3 to 63 lower-case letters, digits, dots and dashes; write it as in s3://example-backups/etcd")
	case !prefixPattern.MatchString(prefix), prefix != "" && path.Clean(prefix) != prefix, len(prefix) > 512:
		return "", errors.New(`the prefix is not a plain path; use up to 512 letters, digits, ".", "_", "-", "=", "+" and single slashes`)
	}
	return "s3://" + text, nil
}

func (c checker) s3(path string, s3 S3) *S3 {
	endpoint, region, caFile := child(path, "endpoint"), child(path, "region"), child(path, "caFile")
	if s3.Endpoint != "" {
		s, err := parseServer(s3.Endpoint, "https://s3.example.com")
		switch {
		case !c.check(endpoint, err):
		case s.path != "":
			c.errorf(endpoint, "%s cannot have a path; remove %s, and name the bucket in etcd.backup.to", endpoint, s.path)
		case s.scheme == "http" && s3.CAFile != "":
			c.errorf(endpoint, "%s is plain HTTP, which has no use for caFile; write https://, or remove the file", endpoint)
		case s.scheme == "http":
			c.warnf(endpoint, "%s is plain HTTP, so anyone on the network can swap or drop backups, though not read them; use https://", endpoint)
		}
		s3.Endpoint = s.url("")
	}
	if !regionPattern.MatchString(s3.Region) {
		c.errorf(region, "%s: %q is not the name of a region; write it as in eu-west-1", region, s3.Region)
	}
	s3.CAFile = c.certificateFile(caFile, s3.CAFile)

	accessKey, secretKey := child(path, "accessKey"), child(path, "secretKey")
	if s3.AccessKey != (Secret{}) || s3.SecretKey != (Secret{}) {
		c.require(accessKey, s3.AccessKey != Secret{}, "accessKey: {env: S3_ACCESS_KEY}")
		c.require(secretKey, s3.SecretKey != Secret{}, "secretKey: {env: S3_SECRET_KEY}")
	}
	s3.AccessKey, s3.SecretKey = c.secret(accessKey, s3.AccessKey), c.secret(secretKey, s3.SecretKey)
	return &s3
}
