// Package admit decides whether a request may begin: a new revision of the
// cluster file, an approval, a restore, an adoption or another operation.
// A check returns the fact to record, or an error that tells the operator why
// the request is refused and what to do. Carrying it out is for package plan.
//
// The package does no I/O, reads no clock and never changes the state. A result
// holds only for the state that it was given, so the caller must record the
// fact before any other.
package admit
