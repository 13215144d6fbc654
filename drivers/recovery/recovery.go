// Package recovery writes part of etcd's earlier data back into a running cluster: a namespace through the
// API of Kubernetes, so that admission and controllers see ordinary objects, or plain keys through etcd's own.
//
// Both are safe to repeat. A second try finishes what the first began, and leaves alone what is complete.
package recovery

import "go.etcd.io/etcd/api/v3/mvccpb"

// Source visits the keys that are to come back.
type Source func(visit func(*mvccpb.KeyValue) error) error

// Options say how to recover.
type Options struct {
	// Overwrite replaces what exists. DryRun only reads.
	Overwrite, DryRun bool
	// Report is told of each object or key, once.
	Report func(Step)
}

// Step is what becomes of one object or key.
type Step struct {
	// Name is KIND/NAME, or the key.
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Note says why it is left out or has failed, or how it differs from what it was.
	Note string `json:"note,omitempty"`
}

// Action is the outcome of a step.
type Action string

// The outcomes. Keep is for what exists, and LeaveOut for what is not meant to come back.
const (
	Create    Action = "create"
	Overwrite Action = "overwrite"
	Keep      Action = "keep"
	LeaveOut  Action = "leave-out"
	Fail      Action = "fail"
)
