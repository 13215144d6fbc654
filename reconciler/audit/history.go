package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Log is a cluster's events, and the specs that they refer to.
type Log interface {
	Replay(ctx context.Context, handle func(events.Event) error) error
	// Spec returns one as JSON, with the content of its files.
	Spec(ctx context.Context, digest string) ([]byte, error)
}

// Entry is a revision, or a command that an operator ran.
type Entry struct {
	// Sequence, Time and Type are those of its first event.
	Sequence events.Sequence `json:"sequence"`
	Time     time.Time       `json:"time"`
	Type     events.Type     `json:"type"`
	By       string          `json:"by"`
	// What says it in a few words, a request mostly as it was typed.
	What  string   `json:"what"`
	Nodes []string `json:"nodes,omitempty"`
	// Revision is the one that it is about, and Source the path of its file.
	Revision int    `json:"revision,omitempty"`
	Source   string `json:"source,omitempty"`
	// Message is the operator's reason, and Reason is reckon's.
	Message string `json:"message,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Changes is how a new revision differs from the one that was in force.
	Changes []Change `json:"changes,omitempty"`
}

// History is what operators have done to a cluster.
type History struct {
	log     Log
	entries []Entry
	// revisions is by number, and inForce is 0 before the first.
	revisions map[int]revision
	inForce   int
	// latest is the last event that went into an entry.
	latest events.Sequence
}

type revision struct {
	digest, message, source string
	// accepted says that it has been in force.
	accepted bool
	// first is the event that brought it, and base the revision that was then in force.
	first events.Sequence
	base  int
}

// data has the fields of any event's data that an entry uses.
type data struct {
	events.Revision
	Digest, Stored, Snapshot, CA, Key, For, Serial, HostKey, User string
	Force, KeepOld                                                bool
	Tasks, Objects, Groups                                        []string
	Hosts                                                         []struct{ Name string }
}

// commands names the command behind each type of request.
var commands = map[events.Type]string{
	events.ClusterImported:          "log import",
	events.ClusterAdopting:          "adopt",
	events.ClusterPaused:            "pause",
	events.ClusterResumed:           "resume",
	events.ClusterRetried:           "retry",
	events.ClusterRestoring:         "restore",
	events.ClusterRestoreCancelled:  "restore --cancel",
	events.ClusterRecovering:        "recover",
	events.ClusterRecoveryCancelled: "recover --cancel",
	events.ClusterResolved:          "resolve",
	events.ClusterReleasing:         "release",
	events.ClusterDestroying:        "destroy",
	events.HostTrusted:              "trust",
	events.HostDraining:             "drain",
	events.HostUncordoned:           "uncordon",
	events.HostRebooting:            "reboot",
	events.CertificateIssued:        "client certificate",
	events.CertificateRotating:      "rotate-ca",
	events.KeyRotating:              "rotate-key",
	events.BackupRequested:          "backup now",
	events.TaskCancelled:            "run --cancel",
	events.ClusterApproved:          "approve",
	events.TaskRequested:            "run",
	events.AddonApproved:            "approve giving up",
}

// Read replays a log.
func Read(ctx context.Context, log Log) (*History, error) {
	h := &History{log: log, revisions: map[int]revision{}}
	return h, log.Replay(ctx, h.note)
}

// Needs reports whether a history takes anything from events of the type. A [Log] may leave out all others.
func Needs(t events.Type) bool {
	return commands[t] != "" || t.Kind() == events.KindRevision || t == events.HostAdopted || t == events.ClusterAdopted
}

func (h *History) note(event events.Event) error {
	if !Needs(event.Type) {
		return nil
	}
	if event.Type == events.HostAdopted || event.Type == events.ClusterAdopted {
		h.noteAdopted(event)
		return nil
	}
	command, isRevision := commands[event.Type], event.Type.Kind() == events.KindRevision
	var d data
	if err := json.Unmarshal(event.Data, &d); err != nil {
		return fmt.Errorf("event %d (%s) cannot be read: %w; check the log with: reckon log verify", event.Sequence, event.Type, err)
	}
	entry := Entry{Sequence: event.Sequence, Time: event.Time, Type: event.Type, By: d.By, Message: d.Message, Reason: d.Reason}
	switch {
	case isRevision:
		h.noteRevision(entry, d)
	case d.By != "": // reckon cancels some restores by itself
		h.noteRequest(entry, event.Subject, command, d)
	}
	return nil
}

// noteAdopted completes the entries of an adoption with the events that directly follow them.
func (h *History) noteAdopted(event events.Event) {
	if len(h.entries) == 0 || h.latest+1 != event.Sequence {
		return
	}
	switch last := &h.entries[len(h.entries)-1]; {
	case last.Type == events.ClusterAdopting && event.Type == events.HostAdopted:
		last.Nodes, h.latest = append(last.Nodes, event.Subject), event.Sequence
	case last.Type == events.ClusterPaused && event.Type == events.ClusterAdopted:
		// It is in the adopter's name, who has typed no such command.
		last.Message, last.Reason = "", "the adoption ended so, since the hosts do not match the file yet"
	}
}

func (h *History) noteRevision(entry Entry, d data) {
	entry.Revision, entry.Source = d.Number, d.Source
	earlier, known := h.revisions[d.Number]
	verdict := entry.Type.Verb()
	switch {
	case known && d.Number == h.inForce:
		verdict = "stays"
	case known && d.ApprovedBy != "":
		verdict, entry.By, entry.Reason = "approved", d.ApprovedBy, ""
		if d.Message == earlier.message {
			entry.Message = "" // those are not the approver's words
		}
	case !known && d.Number > 0:
		h.revisions[d.Number] = revision{digest: cmp.Or(d.Stored, d.Digest), message: d.Message, source: d.Source, first: entry.Sequence, base: h.inForce}
	}
	entry.What = fmt.Sprintf("revision %d %s", d.Number, verdict)
	switch entry.Type {
	case events.RevisionRejected:
		entry.What = "file rejected"
	case events.RevisionAccepted:
		r := h.revisions[d.Number]
		r.accepted = true
		h.inForce, h.revisions[d.Number] = d.Number, r
	}
	h.entries, h.latest = append(h.entries, entry), entry.Sequence
}

func (h *History) noteRequest(entry Entry, subject, command string, d data) {
	words := slices.Concat([]string{command}, d.Tasks, d.Objects)
	for _, option := range []struct {
		given bool
		text  string
	}{
		{entry.Type == events.ClusterRestoring, d.Snapshot},
		{d.CA != "", d.CA},
		{d.Key != "", d.Key},
		{d.Force, "--force"},
		{d.KeepOld, "--keep-old"},
		{d.HostKey != "", "--fingerprint " + d.HostKey},
		{d.Serial != "", d.Serial},
		{d.For != "", "for " + d.For},
		{d.User != "", "as " + d.User},
		{len(d.Groups) > 0, "in " + strings.Join(d.Groups, ", ")},
	} {
		if option.given {
			words = append(words, option.text)
		}
	}
	entry.What = strings.Join(words, " ")
	for _, host := range d.Hosts {
		entry.Nodes = append(entry.Nodes, host.Name)
	}
	follows := h.latest+1 == entry.Sequence && len(h.entries) > 0
	h.latest = entry.Sequence
	if entry.Type.Kind() == events.KindHost {
		// One command about several hosts leaves an event for each, all in one instant.
		if i := len(h.entries) - 1; follows && h.entries[i].Time.Equal(entry.Time) &&
			h.entries[i].What == entry.What && h.entries[i].By == entry.By && h.entries[i].Message == entry.Message {
			h.entries[i].Nodes = append(h.entries[i].Nodes, subject)
			return
		}
		entry.Nodes = []string{subject}
	}
	h.entries = append(h.entries, entry)
}

// Entries returns those that are wanted, the oldest first.
func (h *History) Entries(ctx context.Context, wanted func(Entry) bool) ([]Entry, error) {
	entries := []Entry{}
	for _, entry := range h.entries {
		if !wanted(entry) {
			continue
		}
		if r := h.revisions[entry.Revision]; r.first == entry.Sequence && r.base > 0 {
			var err error
			if entry.Changes, err = h.Diff(ctx, r.base, entry.Revision, Hide); err != nil {
				return nil, err
			}
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

// Revisions counts the revisions, which are numbered from 1.
func (h *History) Revisions() int { return len(h.revisions) }

// InForce returns the number of the current revision, or 0 if there is none.
func (h *History) InForce() int { return h.inForce }

// Revision is a stored version of the cluster file.
type Revision struct {
	Number int
	// Source is the path of its file.
	Source string
	// Accepted says that it is in force, or once was.
	Accepted bool
	Spec     *config.Cluster
}

// Revision returns the one of that number.
func (h *History) Revision(ctx context.Context, number int) (Revision, error) {
	r, known := h.revisions[number]
	if !known {
		return Revision{}, fmt.Errorf("there is no revision %d: the cluster has %d; reckon history lists them", number, h.Revisions())
	}
	found := Revision{Number: number, Source: r.source, Accepted: r.accepted}
	encoded, err := h.log.Spec(ctx, r.digest)
	if err == nil {
		err = json.Unmarshal(encoded, &found.Spec)
	}
	if err != nil {
		return Revision{}, fmt.Errorf("revision %d: %w", number, err)
	}
	return found, nil
}

// Base returns the revision that was in force when another came, or 0 for the first.
func (h *History) Base(number int) int { return h.revisions[number].base }

// Diff lists how one revision differs from another. Revision 0 is empty.
func (h *History) Diff(ctx context.Context, from, to int, secrecy Secrecy) ([]Change, error) {
	specs, err := h.specs(ctx, from, to)
	if err != nil {
		return nil, err
	}
	return compareSpecs(specs[0], specs[1], secrecy)
}

// SettingsDiff lists what a revision changes, for someone who may read neither file. Of all but settings it gives only the place.
func (h *History) SettingsDiff(ctx context.Context, number int) ([]Change, error) {
	specs, err := h.specs(ctx, h.Base(number), number)
	var from, to config.Cluster
	if err = cmp.Or(err, json.Unmarshal(specs[0], &from), json.Unmarshal(specs[1], &to)); err != nil {
		return nil, err
	}
	changes := CompareForOutsider(&from, &to)
	for i := range changes {
		if changes[i].Hidden {
			changes[i].To = nil
		}
	}
	return changes, nil
}

func (h *History) specs(ctx context.Context, from, to int) (specs [2][]byte, err error) {
	specs = [2][]byte{[]byte("{}"), []byte("{}")}
	for i, number := range []int{from, to} {
		if number == 0 {
			continue
		}
		if specs[i], err = h.log.Spec(ctx, h.revisions[number].digest); err != nil {
			return specs, fmt.Errorf("revision %d: %w", number, err)
		}
	}
	return specs, nil
}
