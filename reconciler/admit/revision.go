package admit

import (
	"fmt"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// Submission is a valid cluster file that is offered as the next revision.
type Submission struct {
	fsm.RevisionRecord
	// Watched says that a daemon found it by watching the file. Previous is
	// then the digest of the spec that the file held before, if known.
	Watched  bool       `json:"watched,omitempty"`
	Previous fsm.Digest `json:"previous,omitempty"`
	// Tail is what a watched file ends in. CutFile is the path of one, it or another that it
	// names, which had a final line break and now stops in the middle of a line.
	Tail    config.Tail `json:"tail,omitzero"`
	CutFile string      `json:"cutFile,omitempty"`
	// Approved says that whoever submits it has approved it too.
	Approved bool `json:"approved,omitempty"`
}

// Revision accepts, holds or refuses a submission. It returns the fact to record, which
// is nil if nothing changes, or an error if the submission must be refused.
func Revision(s *fsm.State, submission Submission) (fsm.Fact, error) {
	record := submission.RevisionRecord
	if predatesRollback(s, submission) {
		return keepRollback(s, record), nil
	}
	if err := checkEdit(s, record.Spec); err != nil {
		return nil, err
	}
	if current := s.Revision; s.Phase == fsm.Kept && current != nil && current.Digest == record.Digest {
		if s.Held != nil && s.Held.Source == record.Source || s.Rejected != nil && s.Rejected.Source == record.Source {
			record.Number, record.Reason = current.Number, "the file is back at the revision in force"
			return &fsm.RevisionAccepted{RevisionRecord: record}, nil
		}
		return nil, nil
	}

	repeated := s.Held != nil && s.Held.Digest == record.Digest
	record.Number = s.Revisions + 1
	if repeated {
		record.Number = s.Held.Number
	}
	record.Reason = reasonToHold(s, submission)
	switch {
	case record.Reason == "":
		record.Tentative = submission.Watched && mayBeTruncated(s, record.Spec)
	case submission.Approved:
		record.ApprovedBy, record.Reason = record.By, "approved by "+record.By+", though "+record.Reason
	case repeated && (s.Held.Reason == record.Reason || s.Held.Source != record.Source):
		return nil, nil
	case revertsOtherSource(s, submission) && s.Held != nil && s.Held.Source != record.Source:
		// To hold it would be to drop the edit that is held.
		return nil, fmt.Errorf("%s, and revision %d is held already; bring this file up to date", record.Reason, s.Held.Number)
	default:
		return &fsm.RevisionHeld{RevisionRecord: record}, nil
	}
	return &fsm.RevisionAccepted{RevisionRecord: record}, nil
}
