package support

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
)

// value is decoded JSON, and object one kind of it.
type (
	value  = any
	object = map[string]value
)

func plain[T any](of T) (decoded value) {
	text, _ := json.Marshal(of) // it is plain data
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded) // it was encoded just now
	return decoded
}

var (
	// outputKeys hold what a program has printed, or the fields of an addon's objects.
	outputKeys = strings.Fields("output stdout quote remarks edits overridden")
	// wordKeys hold names and reckon's own words, which are no free text.
	wordKeys = strings.Fields(`specversion id sequence started source type subject datacontenttype cluster clusterId name address state phase version
		action roles outcome at from to reason arch maintenance digest member stability contact alarms kernel distribution`)
	// quotingReasonPattern matches the blocks whose messages may quote a task, an addon or a file that is in no revision.
	quotingReasonPattern = regexp.MustCompile(`^(Task|Addon|FileRejected|DefaultHeld)`)
)

// record filters the status, an event or an observation. With quotes, its sentences may quote what no filter knows.
func (f *filter) record(v value, key string, quotes bool) value {
	switch v := v.(type) {
	case object:
		reason, _ := v["reason"].(string)
		action, _ := v["action"].(string)
		message, _ := v["message"].(string)
		quotes = quotes || quotingReasonPattern.MatchString(reason) || strings.Contains(action, "addon") || strings.Contains(message, "-addon") ||
			key == "rejected" || key == "addons" || key == "untried"
		filtered := object{}
		for name, inner := range v {
			switch {
			case slices.Contains(outputKeys, name):
				filtered[name] = leftOut
			case !f.holdsKnown(name):
				filtered[name] = f.record(inner, name, quotes)
			}
		}
		return filtered
	case []value:
		for i, item := range v {
			v[i] = f.record(item, key, quotes)
		}
	case string:
		_, err := time.Parse(time.RFC3339, v)
		isWord := v == "" || err == nil || slices.Contains(wordKeys, key) && !strings.Contains(v, " ")
		if !isWord && (quotes || f.blind()) || f.suspects(v) {
			return leftOut
		}
	}
	return v
}

var (
	// keptPattern matches the paths in a revision whose text is kept. So the text of a new key is left out until it is listed here.
	keptPattern = regexp.MustCompile(`^\.(apiVersion|name|(hostAliases|prepare|certificates|policy)\..*` +
		`|nodes\.(name|address|internalAddress|roles|(labels|taints|startupTaints)\..*|ssh\.(user|hostKeys))` +
		`|etcd\.(version|dataDir|sans|external\.endpoints|backup\.(every|hostDir))` +
		`|kubernetes\.(\w*[vV]ersion|endpoint|virtualAddress|sans|imageRepository|\w+Image|cloudProvider|network\..*|\w+\.(volumes\..*|files\.to|args\.feature-gates))` +
		`|containerd\.\w*[vV]ersion|tasks\.(name|at|hosts|timeout|tags|register|serial\..*|copy\.(to|owner|group|mode))` +
		`|addons\.(name|namespace|needs|timeout|ready\..*|chart\.(name|version))|notifications\.(name|types|format))$`)
	// freePattern matches the paths below which users write what they like, keys included.
	freePattern = regexp.MustCompile(`^\.(files|vars|nodes\.vars|tasks\.(vars|defaults)|addons\.chart\.values)$`)
	// settingPattern matches a flag's value that is a switch, a quantity or a duration.
	settingPattern    = regexp.MustCompile(`^(true|false|[\d.]+(ms|s|m|h|[KMG]i|%)?|(\d+[hms])+)$`)
	secretNamePattern = regexp.MustCompile(`(?i)` + secretNames + `|pass$|pw$|.key$`)
)

// revision returns a spec with no text but that of listed keys.
func (f *filter) revision(spec *config.Cluster) value {
	return walkSpec(plain(spec), "", func(path string, v value) value {
		if text, isText := v.(string); !isKept(path, v) || isText && f.suspects(text) {
			return leftOut
		}
		return v
	})
}

func isKept(path string, v value) bool {
	text, isText := v.(string)
	switch _, isSwitch := v.(bool); {
	case freePattern.MatchString(path):
		return false
	case isSwitch || isText && keptPattern.MatchString(path):
		return true
	}
	return !secretNamePattern.MatchString(path) && (!isText || settingPattern.MatchString(text) && !strings.HasPrefix(path, ".tasks."))
}

// walkSpec replaces each single value, and each free part as a whole. A path leaves out positions in lists.
func walkSpec(v value, path string, replace func(path string, v value) value) value {
	switch v := v.(type) {
	case object:
		if freePattern.MatchString(path) {
			break
		}
		for key, inner := range v {
			v[key] = walkSpec(inner, path+"."+key, replace)
		}
		return v
	case []value:
		for i, item := range v {
			v[i] = walkSpec(item, path, replace)
		}
		return v
	}
	return replace(path, v)
}
