package fsm

// Motive is the reason that an operator gave for a request. It is only kept, for whoever reads the log.
type Motive struct {
	Message string `json:"message,omitempty"`
}

// explainable is a fact that records a request.
type explainable interface{ explain(message string) }

func (m *Motive) explain(message string) { m.Message = message }

// An approver's reason replaces the submitter's, which stays in the event that held the revision.
func (f *RevisionAccepted) explain(message string) { f.Message = message }
