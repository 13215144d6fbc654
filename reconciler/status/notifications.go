package status

import "time"

// Notification describes the delivery of events to one receiver.
type Notification struct {
	Name string `json:"name"`
	// WaitingSince is the time of the oldest event that it has yet to take, or zero if it has them all.
	WaitingSince time.Time `json:"waitingSince,omitzero"`
	// Error says why the last attempt failed, if it did. It never holds the URL.
	Error string `json:"error,omitempty"`
	// Skipped counts the events that it refused and will not be offered again, since this daemon began to serve it.
	Skipped int `json:"skipped,omitempty"`
}
