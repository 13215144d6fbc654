package config

import (
	"strings"
	"testing"
	"time"
)

func parseWithPolicy(policy string) (*File, error) {
	return Parse("cluster.yaml", []byte("apiVersion: reckon/v1\nname: a\netcd: {version: 3.6.17}\nnodes: [{name: a, address: 192.0.2.1, roles: etcd}]\npolicy: "+policy+"\n"))
}

func TestWindowsGoByTheWallClockOfTheirZone(t *testing.T) {
	const overMidnight, berlinSunday = "{from: 22:00, to: 2:00, days: Friday}", "{from: 02:00, to: 03:00, days: sun, timeZone: Europe/Berlin}"
	for _, c := range []struct {
		windows, at string
		open        bool
		changes     string
	}{
		{overMidnight, "2027-01-01T21:59:59Z", false, "2027-01-01T22:00:00Z"},
		{overMidnight, "2027-01-02T01:59:59Z", true, "2027-01-02T02:00:00Z"},
		{overMidnight, "2027-01-02T02:00:00Z", false, "2027-01-08T22:00:00Z"},
		{overMidnight, "2027-01-01T01:00:00Z", false, "2027-01-01T22:00:00Z"},
		{overMidnight + ", {from: 02:00, to: 24:00, days: sat}", "2027-01-01T23:00:00Z", true, "2027-01-03T00:00:00Z"},
		{"{from: 09:00, to: 10:00, days: sat-mon, timeZone: Asia/Kathmandu}", "2027-01-04T04:15:00Z", false, "2027-01-09T03:15:00Z"},
		// That hour does not exist on 28 March, and comes twice on 31 October.
		{berlinSunday, "2027-03-21T02:00:00Z", false, "2027-04-04T00:00:00Z"},
		{berlinSunday, "2027-10-31T00:00:00Z", true, "2027-10-31T02:00:00Z"},
		{"{from: 02:30, to: 04:00, timeZone: Europe/Berlin}", "2027-03-28T00:00:00Z", false, "2027-03-28T01:00:00Z"},
		{"{from: 00:00, to: 24:00}", "2027-01-01T00:00:00Z", true, "0001-01-01T00:00:00Z"},
	} {
		file, err := parseWithPolicy("{windows: [" + c.windows + "]}")
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(time.RFC3339, c.at)
		if open, changes := file.Cluster.Policy.Windows.At(at); open != c.open || changes.Format(time.RFC3339) != c.changes {
			t.Errorf("%s at %s: open is %t until %s, want %t until %s", c.windows, c.at, open, changes, c.open, c.changes)
		}
	}
}

func TestWindowOrCanaryThatCannotBeMeantIsRefused(t *testing.T) {
	for policy, want := range map[string]string{
		"{windows: [{from: 2am, to: 04:00}]}":                     "not a time of day",
		"{windows: [{from: 02:00}]}":                              `to: "02:00"`,
		"{windows: [{from: 02:00, to: 2:00}]}":                    "for a whole day",
		"{windows: [{from: 02:00, to: 04:00, timeZone: CEST}]}":   "not a time zone",
		"{windows: [{from: 02:00, to: 04:00, timeZone: Local}]}":  "not a time zone",
		"{windows: [{from: 02:00, to: 04:00, days: 'sat, sun'}]}": "not a day",
		"{windows: [{from: 02:00, to: 04:00, days: []}]}":         "would never open",
		"{canary: {hosts: [b], wait: 1h}}":                        "matches no node",
		"{canary: {hosts: [a], wait: 1d}}":                        "neither a duration nor approval",
		"{canary: {hosts: [a]}}":                                  "wait: 1h",
	} {
		if _, err := parseWithPolicy(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", policy, err, want)
		}
	}
}

func TestCanaryOfEveryHostIsWarnedOf(t *testing.T) {
	const start = "apiVersion: reckon/v1\nname: a\netcd: {version: 3.6.17}\nnodes:\n" +
		"- {name: a, address: 192.0.2.1, roles: etcd}\n- {name: b, address: 192.0.2.2, roles: etcd}\n- {name: c, address: 192.0.2.3, roles: etcd}\n"
	for hosts, want := range map[string]int{`["*"]`: 1, "[etcd]": 1, "[a, b, c]": 1, "[a, b]": 0} {
		file, err := Parse("cluster.yaml", []byte(start+"policy: {canary: {hosts: "+hosts+", wait: 1h}}\n"))
		if err != nil {
			t.Fatal(err)
		}
		if len(file.Warnings) != want || want > 0 && !strings.Contains(file.Warnings[0].String(), "policy.canary.hosts matches every node") {
			t.Errorf("%s gives the warnings %v", hosts, file.Warnings)
		}
	}
}
