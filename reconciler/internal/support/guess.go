package support

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/reckon/reckon/config"
)

// A shorter guess would match by chance. One that has a secret's name is more likely to be right.
const shortestGuess, shortestNamedGuess = 8, 6

var (
	wordPattern     = regexp.MustCompile(`[\w+-]{8,}`)
	assignedPattern = regexp.MustCompile(`(?i)(?:(?:` + secretNames + `|pass)["']?[ \t]*[=:][ \t]*|--password |://[^/\s:]*:)(?:"([^"\n]+)"|'([^'\n]+)'|([^\s"'@]+))`)
)

// guesser finds what may be a secret in the parts of a spec where nothing marks one: scripts, files, variables and values.
type guesser struct {
	filter *filter
	// public holds the texts that a bundle shows anyway, and searched those that have been gone through.
	public, searched map[string]bool
}

func newGuesser(f *filter, spec *config.Cluster) *guesser {
	g := &guesser{filter: f, public: map[string]bool{}, searched: map[string]bool{}}
	for _, word := range strings.Fields("kube-system kubernetes containerd kubelet v1alpha1 v1alpha2 v1alpha3") {
		g.public[word] = true
	}
	walkSpec(plain(spec), "", func(path string, v value) value {
		if text, ok := v.(string); ok && isKept(path, v) {
			g.public[text] = true
			for _, word := range wordPattern.FindAllString(text, -1) {
				g.public[word] = true
			}
		}
		return v
	})
	return g
}

func (g *guesser) guess(text string, shortest int) {
	if text = strings.TrimSpace(text); len(text) >= shortest && !g.public[text] {
		g.filter.add(text)
	}
}

func (g *guesser) lines(text string) {
	for line := range strings.Lines(text) {
		g.guess(line, shortestGuess)
	}
}

// text takes the words that mix letters and digits, and whatever is assigned to a name such as password.
func (g *guesser) text(text string) {
	if g.searched[text] || !utf8.ValidString(text) {
		return
	}
	g.searched[text] = true
	for _, word := range wordPattern.FindAllString(text, -1) {
		if strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter) {
			g.guess(word, shortestGuess)
		}
	}
	g.assigned(text)
}

func (g *guesser) assigned(text string) {
	for _, match := range assignedPattern.FindAllStringSubmatch(text, -1) {
		g.guess(strings.Join(match[1:], ""), shortestNamedGuess)
	}
}

func (g *guesser) spec(spec *config.Cluster) {
	for _, content := range spec.Files {
		g.file(string(content))
	}
	withoutFiles := *spec
	withoutFiles.Files = nil
	walkSpec(plain(withoutFiles), "", func(path string, v value) value {
		switch text, _ := v.(string); {
		case isKept(path, v) || isReference(path):
		case strings.HasSuffix(path, ".content"):
			content, _ := base64.StdEncoding.DecodeString(text) // it was encoded just now
			g.file(string(content))
		case freePattern.MatchString(path):
			g.tree(v, false)
			walkSpec(v, "value", func(path string, v value) value {
				if !isReference(path) {
					g.guess(fmt.Sprint(v), shortestGuess)
				}
				return v
			})
		case strings.Contains(path, ".args.") || secretNamePattern.MatchString(path):
			g.tree(v, secretNamePattern.MatchString(path))
		case strings.HasPrefix(path, ".tasks.") || strings.Contains(path, ".patches."):
			g.text(text)
		default:
			// Such a text is an address or a setting, of which only a password in a URL would be secret.
			g.assigned(text)
		}
		return v
	})
}

// isReference reports whether the text at a path only says where something lies.
func isReference(path string) bool {
	return strings.HasSuffix(path, ".env") || strings.HasSuffix(path, ".file") || strings.HasSuffix(path, "File")
}

func (g *guesser) file(content string) {
	if g.searched[content] {
		return
	}
	g.text(content)
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document value
		if decoder.Decode(&document) != nil {
			return
		}
		// A file of one word is likely to be a password.
		text, isText := document.(string)
		g.tree(document, isText && !strings.Contains(text, " "))
	}
}

// tree goes through variables, values or a manifest. With secret, all of it is under a secret's name, or is a Secret's data.
func (g *guesser) tree(v value, secret bool) {
	switch v := v.(type) {
	case nil, bool:
	case object:
		_, env := v["env"].(string)
		if _, file := v["file"].(string); len(v) == 1 && (env || file) {
			return // It only says where a secret lies.
		}
		// Kubernetes writes a variable as {name: DB_PASSWORD, value: ...}.
		name, _ := v["name"].(string)
		for key, inner := range v {
			_, isObject := inner.(object)
			isData := v["kind"] == "Secret" && (key == "data" || key == "stringData")
			g.tree(inner, secret || isData || !isObject && secretNamePattern.MatchString(key) || key == "value" && secretNamePattern.MatchString(name))
		}
	case []value:
		for _, item := range v {
			g.tree(item, secret)
		}
	default:
		text := fmt.Sprint(v)
		if g.text(text); !secret {
			return
		}
		g.guess(text, shortestNamedGuess)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			g.guess(string(decoded), shortestNamedGuess)
			g.text(string(decoded))
		}
	}
}
