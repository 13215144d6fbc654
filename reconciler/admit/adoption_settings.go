package admit

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
)

// settings are values by name.
type settings map[string]string

// extras returns, as name=value, the settings that are neither defaults nor in the file.
func (s settings) extras(usual, file settings) []string {
	var rest []string
	for _, name := range slices.Sorted(maps.Keys(s)) {
		value, isUsual := usual[name]
		if own, inFile := file[name]; inFile && own == s[name] || !inFile && isUsual && (value == "" || value == s[name]) {
			continue
		}
		rest = append(rest, name+"="+s[name])
	}
	return rest
}

// flatten returns fields by their dotted paths. Those that kubeadm spells out though they are unset are left out.
func flatten(fields config.Fields) settings {
	flat := settings{}
	for name, value := range fields {
		var inner config.Fields
		var text string
		if json.Unmarshal(value, &inner) == nil {
			for path, text := range flatten(inner) {
				flat[name+"."+path] = text
			}
			continue
		}
		if json.Unmarshal(value, &text) != nil {
			var compact bytes.Buffer
			_ = json.Compact(&compact, value) // it was read as JSON
			text = compact.String()
		}
		if !slices.Contains([]string{"", "0", "0s", "[]"}, text) {
			flat[name] = text
		}
	}
	return flat
}

// defaultDirectives are prefixes of the systemd directives that reckon's own unit replaces.
var defaultDirectives = []string{
	"Type", "User", "Group", "ExecStart", "ExecReload", "EnvironmentFile", "Restart", "StartLimit", "Timeout", "NotifyAccess",
	"LimitNOFILE", "LimitNPROC", "LimitCORE", "KillMode", "Delegate", "TasksMax", "OOMScoreAdjust", "CPUAccounting", "MemoryAccounting",
}

// checkUnit lists the other directives of another tool's unit. They are lost with the unit, while a drop-in would be kept.
func (e *evaluation) checkUnit(f Finding, unit string) {
	directives := f.Setup.Directives[unit]
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		usual := slices.ContainsFunc(defaultDirectives, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if name == "Environment" {
			// Its value may hold a password.
			e.warnOfLoss(f, unit+".service sets variables", "to keep them, move them to a drop-in: systemctl edit "+unit)
		} else if hook := name == "ExecStartPre" || name == "ExecStartPost"; !usual || hook && !strings.Contains(directives[name], "modprobe") {
			e.warnOfLoss(f, unit+".service has "+name+"="+directives[name], "to keep it, move it to a drop-in: systemctl edit "+unit)
		}
	}
}
