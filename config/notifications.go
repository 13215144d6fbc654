package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon/reckon/events"
)

// Receiver is a webhook that the daemon sends events to.
type Receiver struct {
	Name string `json:"name" jsonschema:"required" doc:"A unique name, of lower-case letters, digits and inner dashes. The daemon remembers under it what has been delivered."`
	URL  Secret `json:"url" jsonschema:"required" doc:"The webhook's URL, as {env: NAME} or {file: PATH}."`
	// Types are sorted patterns for [events.Type.Matches], or [DefaultTypes]. Nil means that alone.
	Types []string `json:"types,omitempty" doc:"The events to send, each as a kind (member), a type (action.failed) or a glob (*.blocked). The word default stands for what a person must act on, and its resolution."`
	// Headers holds a string or a secret under each canonical name.
	Headers Vars `json:"headers,omitempty" doc:"More HTTP headers. A value may be a secret, as {env: NAME} or {file: PATH}."`
	// Format is empty for [FormatCloudEvents].
	Format MessageFormat `json:"format,omitempty" jsonschema:"enum=cloudevents,enum=slack" doc:"cloudevents, the default, sends the event as JSON. slack sends a message for an incoming webhook."`
}

// MessageFormat says how an event is written for a [Receiver].
type MessageFormat string

// The formats.
const (
	FormatCloudEvents MessageFormat = "cloudevents"
	FormatSlack       MessageFormat = "slack"
)

// DefaultTypes, among a receiver's types, stands for what a person must act on, and its resolution.
const DefaultTypes = "default"

// Receiver returns the entry of notifications that has this name.
func (c *Cluster) Receiver(name string) (Receiver, bool) {
	if i := slices.IndexFunc(c.Notifications, func(r Receiver) bool { return r.Name == name }); i >= 0 {
		return c.Notifications[i], true
	}
	return Receiver{}, false
}

// ReadHeader returns the value of one of the headers, which may be a secret's.
func (r Receiver) ReadHeader(name string) (value string, err error) {
	if secret, ok := r.Headers.Secret(name); ok {
		return secret.ReadText()
	}
	err = json.Unmarshal(r.Headers[name], &value)
	return value, err
}

var (
	receiverNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	headerNamePattern   = regexp.MustCompile("^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")
	credentialPattern   = regexp.MustCompile(`Authorization$|^Cookie$|(Token|Secret|Password|Api-?[Kk]ey)$`)
	transportHeaders    = []string{"Host", "Connection", "Content-Length", "Transfer-Encoding"}
)

func (c checker) notifications(written []Receiver) (receivers []Receiver) {
	for i, r := range written {
		path := element("notifications", i)
		switch name := child(path, "name"); {
		case !c.require(name, r.Name != "", "name: on-call"):
		case !receiverNamePattern.MatchString(r.Name):
			c.errorf(name, "%s must be up to 63 lower-case letters, digits and inner dashes, as in on-call", name)
		case slices.ContainsFunc(receivers, func(other Receiver) bool { return other.Name == r.Name }):
			c.errorf(name, "%s: another receiver is named %s; give each its own name", name, r.Name)
		}
		if url := child(path, "url"); strings.Contains(r.URL.File, "://") {
			c.errorf(url, "%s.file takes the path of a file, not the URL; save the URL in a file, and give its name", url)
		} else if c.require(url, r.URL != Secret{}, "url: {env: WEBHOOK_URL}") {
			r.URL = c.secret(url, r.URL)
		}
		if format := child(path, "format"); c.written(format) {
			c.check(format, oneOf(r.Format, FormatCloudEvents, FormatSlack))
		}
		if r.Format == FormatCloudEvents {
			r.Format = ""
		}
		r.Types, r.Headers = c.eventTypes(child(path, "types"), r.Types), c.headers(child(path, "headers"), r.Headers)
		receivers = append(receivers, r)
	}
	slices.SortFunc(receivers, func(a, b Receiver) int { return cmp.Compare(a.Name, b.Name) })
	return receivers
}

func (c checker) eventTypes(path string, written []string) (patterns []string) {
	if written != nil && len(written) == 0 {
		c.errorf(path, `%s is empty; remove it to get the default events, or write ["*"] for all`, path)
	}
	for i, item := range written {
		for pattern := range strings.SplitSeq(item, ",") { // as the flag takes them
			pattern = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(pattern)), "reckon.")
			if pattern != DefaultTypes && !slices.ContainsFunc(events.Types(), func(t events.Type) bool { return t.Matches(pattern) }) {
				c.errorf(element(path, i), `%s: %q matches no type of event; give a kind (member), a type (action.failed), a glob ("*.blocked") or default`, path, pattern)
			}
			patterns = append(patterns, pattern)
		}
	}
	slices.Sort(patterns)
	if patterns = slices.Compact(patterns); slices.Equal(patterns, []string{DefaultTypes}) {
		return nil
	}
	return patterns
}

// headers quotes no value, since that may be a credential.
func (c checker) headers(path string, written Vars) Vars {
	headers := Vars{}
	for _, key := range slices.Sorted(maps.Keys(written)) {
		at, name := child(path, key), textproto.CanonicalMIMEHeaderKey(key)
		secret, isSecret := written.Secret(key)
		text := string(written[key])
		_ = json.Unmarshal(written[key], &text) // A number or a boolean stays as it is written.
		switch {
		case !headerNamePattern.MatchString(key):
			c.keyErrorf(at, "%s has a key that is no header's name; use letters, digits and dashes, as in X-Team", path)
		case slices.Contains(transportHeaders, name):
			c.keyErrorf(at, "%s: reckon sets %s itself; remove it", path, name)
		case headers[name] != nil:
			c.keyErrorf(at, "%s: %s is given twice, in different spellings; keep one", path, name)
		case isSecret:
			headers[name], _ = json.Marshal(c.secret(at, secret)) // it is plain data
		case credentialPattern.MatchString(name):
			c.errorf(at, "%s must be {env: NAME} or {file: PATH}, so that the secret itself stays out of this file", at)
		case strings.IndexAny(string(written[key]), "[{") == 0 || !printable(text):
			c.errorf(at, "%s must be one line of text, {env: NAME} or {file: PATH}", at)
		default:
			headers[name], _ = json.Marshal(text)
		}
	}
	return nilIfEmpty(headers)
}
