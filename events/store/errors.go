package store

import (
	"errors"
	"fmt"
	"syscall"
)

var (
	// ErrNoDaemon means that no daemon or actor is listening for the state folder.
	ErrNoDaemon = errors.New("no daemon is running")
	// ErrNoAnswer means that the folder's holder cannot be reached, as while it stops.
	ErrNoAnswer = errors.New("does not answer")
	// ErrUnavailable means that an outside NATS cannot be reached, or has no quorum.
	ErrUnavailable = errors.New("NATS does not answer")
	// ErrLeaseLost means that a lease was not renewed in time.
	ErrLeaseLost = errors.New("the lease has run out")
	// ErrWrongKey means that the key file is not the one that the others on an outside NATS have.
	ErrWrongKey = errors.New("the key file is not the shared one")
	// ErrNoCluster means that the store has no log of that name.
	ErrNoCluster = errors.New("no such cluster")
	// ErrClusterExists means that an import would overwrite a log.
	ErrClusterExists = errors.New("the cluster exists already")
	// ErrFenced means that the log does not end where the writer thought it did.
	ErrFenced = errors.New("another writer has appended to the log")
	// ErrFull means that there is no room for a write.
	ErrFull = errors.New("the disk is full")
	// ErrNoKey means that no key of that name was ever stored.
	ErrNoKey = errors.New("no such key")
	// ErrKeyExists means that a key of that name is stored already.
	ErrKeyExists = errors.New("the key exists already")
)

// HeldError means that a daemon or an actor holds the state folder.
type HeldError struct {
	Dir  string
	PID  int
	Role Role
}

func (e *HeldError) Error() string {
	holder, fix := "a reckon command", "wait for it to end"
	if e.Role == RoleDaemon {
		holder, fix = "a reckon daemon", "stop it"
	}
	return fmt.Sprintf("the state folder %s is held by %s (pid %d); %s, or choose another folder with --state-dir",
		e.Dir, holder, e.PID, fix)
}

// DamageError means that something which was stored is missing or altered.
type DamageError struct {
	// Dir is empty for a log in an outside NATS.
	Dir     string
	Cluster string
	// Problem says what is wrong.
	Problem string
}

func (e *DamageError) Error() string {
	if e.Dir == "" {
		return fmt.Sprintf("the log of %s is damaged: %s; if all of NATS is up and this lasts, delete the streams %s and %s "+
			"and run `reckon adopt`, after `reckon log import` if you have an export",
			e.Cluster, e.Problem, eventsKind.stream(e.Cluster), "reckon_*-"+token(e.Cluster))
	}
	return fmt.Sprintf("the log of %s is damaged: %s; move %s aside and run `reckon adopt`, "+
		"after `reckon log import` if you have an export and its key file", e.Cluster, e.Problem, e.Dir)
}

func fullError(dir string) error {
	return fmt.Errorf("%w; make room on the filesystem of %s", ErrFull, dir)
}

// explainFull turns the system's ways of saying that dir's disk is full into [ErrFull].
func explainFull(dir string, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fullError(dir)
	}
	return err
}
