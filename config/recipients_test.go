package config

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

const (
	someAgeKey = "age1myqvrsvxt0yfe7h9q8ez4rpjd5n3cc0jxfe9d3xyfdlsa7lzpdqq7alw5c"
	someSSHKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEXUnw/4mY2DTRqIEHrq680m46FHXssCZx3ml56egImO"
)

func withRecipients(list string) string { return withBackup("{recipients: " + list + "}") }

func TestRecipientsHaveOneSpelling(t *testing.T) {
	for list, want := range map[string][]string{
		"":                                   nil,
		"[]":                                 {},
		someAgeKey:                           {someAgeKey},
		"[" + someSSHKey + " ops@laptop]":    {someSSHKey},
		`['from="10.*" ` + someSSHKey + "']": {someSSHKey},
		strconv.Quote("# ours\r\n" + someSSHKey + "\r\n\r\n" + someAgeKey + " # safe\n" + someSSHKey): {someAgeKey, someSSHKey},
	} {
		stored, err := json.Marshal(mustParse(t, withRecipients(list)).Etcd.Backup)
		var got Backup
		if err != nil || json.Unmarshal(stored, &got) != nil {
			t.Fatal(err)
		}
		equal(t, got.Recipients, want)
		// A file without the key has the digest that it had before there was one.
		equal(t, strings.Contains(string(stored), "recipients"), want != nil)
	}
}

func TestBadRecipientsAreRefused(t *testing.T) {
	refusals{
		"a path":        {withRecipients("~/.ssh/id_ed25519.pub"), "paste the line from a .pub file"},
		"cut":           {withRecipients(someSSHKey[:60]), "not a whole public key"},
		"mistyped":      {withRecipients(someAgeKey[:61]), "not a whole public key"},
		"private":       {withRecipients("AGE-SECRET-KEY-1QQQ"), "this is a private key"},
		"two on a line": {withRecipients(someSSHKey + " " + someAgeKey), "several keys"},
		"hardware":      {withRecipients("age1yubikey1qqq"), "needs a plugin"},
		"ECDSA":         {withRecipients("ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBGEXCttB4CM00+oJ0Lny0pvAkPf/CgSDRK3gn/MMQZQW7PZYccXNFHa5YWA2dHWTxDtYZFcyp404ttgRF02Bksw="), "nothing can be encrypted to this ecdsa-sha2-nistp256 key"},
	}.run(t)
}
