package audit

import "regexp"

// Secrecy says whether a diff shows what may be a secret.
//
// A revision holds only references to the secrets that the file declares. But
// nothing keeps a password out of a manifest, a script or a chart's values, and
// a diff is made to be pasted into a ticket.
type Secrecy bool

// The secrecies.
const (
	Hide   Secrecy = false
	Reveal Secrecy = true
)

const hidden = "(hidden)"

var (
	secretNamePattern = regexp.MustCompile(`(?i)pass(w(or)?d|phrase|$)|secret|token|credential|.key$`)
	userinfoPattern   = regexp.MustCompile(`://[^/\s]*@`)
	// A text of several lines is as good as a file.
	secretTextPattern = regexp.MustCompile(`(?i)PRIVATE KEY-----|\n.|(pass\w*|token|secret|key)["']?\s*[=:]`)
)

func namesSecret(name string) bool { return secretNamePattern.MatchString(name) }

// isReference reports whether an object only says where a secret lies.
func isReference(o object) bool {
	_, env := o["env"].(string)
	_, file := o["file"].(string)
	return len(o) == 1 && (env || file)
}

// mask returns a copy without what looks like a secret. With secret, the value is under such a name.
func mask(v value, secret bool) value {
	switch v := v.(type) {
	case nil, bool:
		return v
	case object:
		if isReference(v) {
			return v
		}
		// Kubernetes writes a variable as {name: DB_PASSWORD, value: ...}.
		name, _ := v["name"].(string)
		masked := object{}
		for key, inner := range v {
			masked[key] = mask(inner, secret || namesSecret(key) || key == "value" && namesSecret(name))
		}
		return masked
	case []value:
		masked := make([]value, len(v))
		for i, inner := range v {
			masked[i] = mask(inner, secret)
		}
		return masked
	case string:
		if !secret && !secretTextPattern.MatchString(v) {
			return userinfoPattern.ReplaceAllLiteralString(v, "://"+hidden+"@")
		}
	default:
		if !secret {
			return v
		}
	}
	return hidden
}
