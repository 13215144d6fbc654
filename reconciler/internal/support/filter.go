package support

import (
	"encoding/base64"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon/reckon/drivers/logs"
	"github.com/reckon/reckon/reconciler/humanize"
)

const (
	leftOut = "(left out)"
	// prefix is how many bytes of a secret are its key in the index.
	prefix = 4
	// splitLine is the length from which containerd splits a line, perhaps within a secret.
	splitLine = 16 << 10
	// secretNames is for lower-case text.
	secretNames = `pass(?:w(?:or)?d|phrase)|secret|token|credentials?|(?:api|access|secret|private)[-_]?key|key-data`
)

var (
	lookalikePattern = regexp.MustCompile(`(?:` + secretNames + `|authorization)["']?\s*[=:]\s*["']?[^\s"']{4}|--(?:password|token) \S|bearer \S{8}` +
		`|://[^/\s]*@|age-secret-key-|[?&](?:sig|signature|x-amz-signature)=`)
	// Whatever lookalikePattern matches holds one of these, which are much faster to search for.
	lookalikeHints        = strings.Fields("pass secret token credential key authorization bearer @ sig= signature=")
	bootstrapTokenPattern = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
	base64Pattern         = regexp.MustCompile(`(?:SHA256:)?[\w+/-]{32,}`)
	escapePattern         = regexp.MustCompile(`%[0-9a-fA-F]{2}|\\(?:u00|x)[0-9a-fA-F]{2}|\\["'\\/]`)
	// outlinePattern matches a line's level and its place in the source, in the formats of klog, etcd and containerd, and how a unit ended.
	outlinePattern = regexp.MustCompile(`\b[IWEF]\d{4} [\d:.]{15} +\d+ \w+\.go:\d+\]|"caller":"[\w/.@-]+\.go:\d+"` +
		`|(?:"level":"|level=)(?:debug|info|warn(?:ing)?|error|panic|fatal)\b"?|code=(?:exited|killed|dumped), status=\d+|^-- run \d+ of`)
)

// filter decides what text may go into a bundle. Once it has all its secrets, it is safe for concurrent use.
type filter struct {
	// forms holds each way that a secret may be written, by its first bytes. Those that are shorter than a key are in short.
	forms map[string][]string
	short []string
	known map[string]bool
	// unreadable names the secrets whose values are unknown.
	unreadable map[string]bool
}

func newFilter() *filter {
	return &filter{forms: map[string][]string{}, known: map[string]bool{}, unreadable: map[string]bool{}}
}

// blind reports whether any free text might hold a secret unnoticed.
func (f *filter) blind() bool { return len(f.unreadable) > 0 }

// add has the filter look for a secret as it is, in hex, and anywhere within a longer text in base64.
func (f *filter) add(secret string) {
	if secret = strings.TrimSpace(secret); secret == "" || f.known[secret] {
		return
	}
	f.known[secret] = true
	if len(secret) < prefix {
		f.short = append(f.short, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		return
	}
	forms := []string{secret, strings.ReplaceAll(secret, " ", "+"), hex.EncodeToString([]byte(secret))}
	for shift := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			// The characters at each end also have bits of the text around it.
			forms = append(forms, encoding.EncodeToString(append(make([]byte, shift), secret...))[(shift*8+5)/6:(shift+len(secret))*8/6])
		}
	}
	slices.Sort(forms)
	for _, form := range slices.Compact(forms) {
		f.forms[form[:prefix]] = append(f.forms[form[:prefix]], form)
	}
}

func (f *filter) holdsKnown(text string) bool {
	for i := 0; i+prefix <= len(text); i++ {
		for _, form := range f.forms[text[i:i+prefix]] {
			if strings.HasPrefix(text[i:], form) {
				return true
			}
		}
	}
	return slices.ContainsFunc(f.short, func(form string) bool { return strings.Contains(text, form) })
}

// suspects reports whether a text may hold a secret, also under up to three layers of URL encoding and quoting.
func (f *filter) suspects(text string) bool {
	for range 4 {
		if f.holdsKnown(text) || looksSecret(text) {
			return true
		}
		if !strings.ContainsAny(text, `%\`) {
			break
		}
		text = escapePattern.ReplaceAllStringFunc(text, unescape)
	}
	return false
}

func looksSecret(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ' ' || c == '"' }) {
		if len(word) > 22 && (bootstrapTokenPattern.MatchString(word) || slices.ContainsFunc(base64Pattern.FindAllString(word, -1), looksRandom)) {
			return true
		}
	}
	lower := strings.ToLower(text)
	return strings.Contains(text, "PRIVATE KEY-") ||
		slices.ContainsFunc(lookalikeHints, func(hint string) bool { return strings.Contains(lower, hint) }) && lookalikePattern.MatchString(lower)
}

func unescape(escape string) string {
	if len(escape) == 2 {
		return escape[1:]
	}
	code, _ := strconv.ParseUint(escape[len(escape)-2:], 16, 8) // the pattern has matched
	return string([]byte{byte(code)})
}

// looksRandom tells a key or a token from a path, a digest and a host key's fingerprint.
func looksRandom(word string) bool {
	var upper, lower int
	for _, c := range word {
		if 'A' <= c && c <= 'Z' {
			upper++
		} else if 'a' <= c && c <= 'z' {
			lower++
		}
	}
	return min(upper, lower)*5 >= len(word) && !strings.HasPrefix(word, "SHA256:")
}

// text returns a message, or else says that it is left out.
func (f *filter) text(message string) string {
	if f.blind() || f.suspects(message) {
		return leftOut
	}
	return humanize.Printable(message)
}

// lines returns a log in which only the outline is left of each suspect line, or of every line.
func (f *filter) lines(lines []string, onlyOutlines bool) string {
	var text strings.Builder
	for i, line := range lines {
		// The last line of a key is too short to be told by its looks.
		endsKey := i+1 < len(lines) && strings.Contains(lines[i+1], "-----END ")
		split := len(line) >= splitLine || i > 0 && len(lines[i-1]) >= splitLine
		if onlyOutlines || endsKey || split || f.suspects(line) {
			line = f.outline(line)
		}
		text.WriteString(humanize.Printable(line) + "\n")
	}
	return text.String()
}

func (f *filter) outline(line string) string {
	parts := outlinePattern.FindAllString(line, 3)
	if _, ok := logs.Time(line); ok {
		stamp, _, _ := strings.Cut(line, " ")
		parts = slices.Insert(parts, 0, stamp)
	}
	return strings.Join(append(slices.DeleteFunc(parts, f.holdsKnown), leftOut), " ")
}
