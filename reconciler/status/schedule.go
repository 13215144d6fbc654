package status

import "time"

// Window says where the cluster stands in policy.windows.
type Window struct {
	Open bool `json:"open"`
	// Changes is when it next closes or opens. It is zero if the windows leave no gap.
	Changes time.Time `json:"changes,omitzero"`
	// Overridden says that an operator has let the present work go on outside them.
	Overridden bool `json:"overridden,omitempty"`
}
