package web

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// A task may print a secret in a form that masking does not know. So what it
// printed goes only to those who have the token, or can read the state folder.
const (
	hiddenOutput = "[What the task printed is left out. reckon events shows it, and so do the page and the API with --token-file.]"
	hiddenRest   = " (the rest may quote the task; reckon status shows it)"
)

// WithoutOutput returns a source that shows nothing that a task printed, and nothing of what a revision holds.
func WithoutOutput(source Source) Source { return withoutOutput{source} }

type withoutOutput struct{ Source }

func (s withoutOutput) Reports() []status.Report {
	reports := slices.Clone(s.Source.Reports())
	for i, report := range reports {
		reports[i] = hideInReport(report)
	}
	return reports
}

func (s withoutOutput) ReportAt(ctx context.Context, cluster string, last events.Sequence) (status.Report, error) {
	report, err := s.Source.ReportAt(ctx, cluster, last)
	return hideInReport(report), err
}

func (s withoutOutput) Follow(ctx context.Context, cluster string, after events.Sequence, handle func(events.Event) error) error {
	return s.Source.Follow(ctx, cluster, after, func(event events.Event) error { return handle(HideOutput(event)) })
}

func hideInReport(report status.Report) status.Report {
	report.Blocked = slices.Clone(report.Blocked)
	for i, block := range report.Blocked {
		if quotesTask(block.Reason) {
			report.Blocked[i].Message = withoutCause(block.Message) + hiddenRest
		}
	}
	return report
}

// quotesTask reports whether a block's message may hold a task's last words, or an error about a result.
func quotesTask(reason string) bool { return reason == "TaskFailed" || reason == "TaskInvalid" }

// withoutCause returns what comes before a colon, after which an error quotes its cause.
func withoutCause(text string) string {
	own, _, _ := strings.Cut(text, ": ")
	return own
}

// HideOutput returns an event without what a task printed.
func HideOutput(event events.Event) events.Event {
	ofTask := event.Type.Kind() == events.KindTask
	marks := []string{`"stdout"`, `"task"`, `-task"`, `"untried"`, `"Task`}
	if !ofTask && !slices.ContainsFunc(marks, func(mark string) bool { return bytes.Contains(event.Data, []byte(mark)) }) {
		return event
	}
	decoder := json.NewDecoder(bytes.NewReader(event.Data))
	decoder.UseNumber()
	var data map[string]any
	if decoder.Decode(&data) != nil {
		event.Data = json.RawMessage("{}")
		return event
	}
	action, _ := data["action"].(string)
	hideWithin(data, ofTask || action == "task" || strings.HasSuffix(action, "-task"))
	event.Data, _ = json.Marshal(data) // It was decoded just now.
	return event
}

// hideWithin goes by keys, so that it also covers receipts and results wherever an event holds them.
func hideWithin(value any, ofTask bool) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			hideWithin(item, ofTask)
		}
	case map[string]any:
		reason, _ := value["reason"].(string)
		for key, inner := range value {
			switch text, isText := inner.(string); {
			case !isText:
				hideWithin(inner, ofTask || key == "task" || key == "untried")
			case key == "stdout":
				delete(value, key)
			case key == "message" && quotesTask(reason):
				value[key] = withoutCause(text) + hiddenRest
			case key == "output" && ofTask:
				value[key] = hiddenOutput
			case (key == "error" || key == "reason") && ofTask:
				value[key] = withoutCause(text)
			}
		}
	}
}
