package notify

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/web"
)

// encode returns the body that tells a receiver of an event. It holds nothing that a task printed.
// Only Slack's text has the failures, since the other format is the event itself.
func encode(format config.MessageFormat, event events.Event, failures runFailures) (body []byte, contentType string, err error) {
	event = web.HideOutput(event)
	if format == config.FormatSlack {
		body, err = json.Marshal(slackMessage{Text: slackText(event, failures)})
		return body, "application/json", err
	}
	body, err = json.Marshal(event)
	return body, "application/cloudevents+json; charset=utf-8", err
}

// slackMessage turns off all that would make Slack format the text, or fetch a link in it.
type slackMessage struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
}

// maxSlackText keeps below the 4,000 characters at which Slack splits a message.
const maxSlackText = 3000

var (
	// Slack reads <!channel>, <@user> and <url|label> even in plain text.
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// Other chat servers take this format too, and there a bare @channel is a mention.
	mentionPattern = regexp.MustCompile(`\B@|(?i)@(?:channel|here|everyone|all)\b`)
)

func slackText(event events.Event, failures runFailures) string {
	text, level := humanize.Event(event)
	switch event.Type {
	case events.HostBlocked, events.ClusterBlocked:
		// The text of its resolution has only the reason to be matched by.
		text = strings.Replace(text, "blocked", "blocked by "+blockOf(event).reason, 1)
	case events.TaskFinished:
		text += failures.String()
	default:
	}
	about := event.Cluster()
	if event.Subject != about {
		about += "/" + event.Subject
	}
	if level >= zerolog.WarnLevel {
		about = "⚠️ " + about
	}
	text = about + ": " + text
	// The fix comes last, so it is the middle that goes.
	if runes := []rune(text); len(runes) > maxSlackText {
		text = string(runes[:maxSlackText/2]) + " … " + string(runes[len(runes)-maxSlackText/2:])
	}
	text = mentionPattern.ReplaceAllStringFunc(text, func(mention string) string { return "@\u200b" + mention[1:] })
	return slackEscaper.Replace(text)
}
