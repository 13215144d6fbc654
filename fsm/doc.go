// Package fsm holds what reckon knows: the member and node machines, the facts that a
// log can hold, and the fold that turns a log into a [State].
//
// A State changes in two ways only. [State.Fold] applies an event that is in
// the log already. A [Draft] applies a new [Fact] and yields the event that
// must be appended before anything acts on it. Both run the same code, so a
// replay arrives where the writer was, and no event is made that the fold or
// the machine's table would refuse.
//
// A [Replayer] folds a log too, and can go on from a checkpoint of its state.
//
// The package does no I/O and reads no clock. A State has one owner and is not
// safe for concurrent use; the specs and observations that it points to never
// change and may be shared.
package fsm
