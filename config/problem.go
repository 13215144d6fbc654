package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize/english"
)

// Problem is one finding about a file: its cause and the likely fix.
// It never quotes what stands where a secret belongs.
type Problem struct {
	// File is the path of the file that has the problem.
	File string `json:"file"`
	// Line and Column count from 1. They are 0 where they are not known.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
	// Message does not repeat the place.
	Message string `json:"message"`
}

// String returns file:line:column: message, with as much of the place as is known.
func (p Problem) String() string {
	switch {
	case p.Line == 0:
		return fmt.Sprintf("%s: %s", p.File, p.Message)
	case p.Column == 0:
		return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
	}
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
}

// Problems is the error for an invalid file. They are in the order of the file.
type Problems []Problem

// Error gives one problem a line.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

// These keep a refusal small enough for a terminal and for one event.
const (
	maxProblems      = 100
	maxMessageLength = 400
)

type position struct{ line, column int }

// place is where a key and its value stand in the file.
type place struct{ key, value position }

// report gathers the problems of one file. It knows keys by their paths, such
// as nodes[2].address.
type report struct {
	file     string
	places   map[string]place
	problems Problems
	warnings []Problem
	// unusable holds the paths whose values were refused and left out, so that
	// later checks do not also call them missing.
	unusable map[string]bool
}

func newReport(file string) *report {
	return &report{file: file, places: map[string]place{}, unusable: map[string]bool{}}
}

// errorAt reports a problem at a position.
func (r *report) errorAt(at position, format string, args ...any) {
	r.problems = append(r.problems, r.problem(at, format, args...))
}

// errorf reports a problem with the value at path.
func (r *report) errorf(path, format string, args ...any) {
	if r.usable(path) {
		r.errorAt(r.place(path).value, format, args...)
	}
}

// keyErrorf reports a problem with the key at path.
func (r *report) keyErrorf(path, format string, args ...any) {
	r.errorAt(r.place(path).key, format, args...)
}

// check reports err, if there is one, as the problem with the value at path.
func (r *report) check(path string, err error) (ok bool) {
	if err != nil {
		r.errorf(path, "%s: %v", path, err)
	}
	return err == nil
}

// parsed returns what parse makes of the text at path, and reports its error.
func parsed[T any](c checker, path, text string, parse func(string) (T, error)) T {
	value, err := parse(text)
	c.check(path, err)
	return value
}

// require reports a value that is not present, with an example of one.
func (r *report) require(path string, present bool, example string) (ok bool) {
	if !present {
		r.errorf(path, "%s is missing; add it, as in %s", path, example)
	}
	return present
}

func (r *report) warnf(path, format string, args ...any) {
	r.warnings = append(r.warnings, r.problem(r.place(path).value, format, args...))
}

func (r *report) problem(at position, format string, args ...any) Problem {
	message := fmt.Sprintf(format, args...)
	if len(message) > maxMessageLength {
		// The long part is a quoted value, and the fix comes after it.
		const half = maxMessageLength / 2
		message = strings.ToValidUTF8(message[:half]+"…"+message[len(message)-half:], "")
	}
	return Problem{File: r.file, Line: at.line, Column: at.column, Message: message}
}

// written reports whether the file itself has the key, as opposed to a default.
func (r *report) written(path string) bool {
	_, ok := r.places[path]
	return ok
}

// place finds path, or else the nearest thing around it that the file has.
func (r *report) place(path string) place {
	for path != "" && !r.written(path) {
		path = parent(path)
	}
	return r.places[path]
}

func (r *report) usable(path string) bool {
	for ; !r.unusable[path]; path = parent(path) {
		if path == "" {
			return true
		}
	}
	return false
}

// err returns the problems in file order, or nil if there are none.
func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, func(a, b Problem) int {
		// The file's own come before those of the files that it names.
		other := func(p Problem) string { return strings.TrimPrefix(p.File, r.file) }
		return cmp.Or(cmp.Compare(other(a), other(b)), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	if len(r.problems) <= maxProblems {
		return r.problems
	}
	next := r.problems[maxProblems]
	next.Message = fmt.Sprintf("problems from here on are not shown (%d more); fix those above first", len(r.problems)-maxProblems)
	return append(slices.Clone(r.problems[:maxProblems]), next)
}

func child(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func element(path string, index int) string { return fmt.Sprintf("%s[%d]", path, index) }

func parent(path string) string { return path[:max(0, strings.LastIndexAny(path, ".["))] }

// closest returns the choice that word is most likely a slip for.
func closest(word string, choices []string) (choice string, ok bool) {
	word = strings.ToLower(word)
	best := 3 // edits; from here on a suggestion is a guess
	for _, candidate := range choices {
		if len(word) > 2*len(candidate) {
			continue
		}
		distance := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if distance < best && 2*distance <= len(candidate) {
			best, choice, ok = distance, candidate, true
		}
	}
	return choice, ok
}

// oneOf returns an error, with the likely fix, unless value is among the choices.
func oneOf[T ~string](value T, choices ...T) error {
	if slices.Contains(choices, value) {
		return nil
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	if meant, ok := closest(string(value), names); ok {
		return fmt.Errorf("unknown value %q; did you mean %q?", value, meant)
	}
	return fmt.Errorf("unknown value %q; use %s", value, english.WordSeries(names, "or"))
}
