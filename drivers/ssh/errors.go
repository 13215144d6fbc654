package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"unicode"
)

// Problem is a kind of failure.
type Problem string

// The problems.
const (
	Unreachable    Problem = "Unreachable"
	HostKeyUnknown Problem = "HostKeyUnknown"
	HostKeyChanged Problem = "HostKeyChanged"
	LoginRefused   Problem = "LoginRefused"
	SudoRefused    Problem = "SudoRefused"
	BadSettings    Problem = "BadSettings"
	NoForwarding   Problem = "NoForwarding"
)

// Error is a failure to reach a host or to become root on it.
type Error struct {
	Problem Problem
	// Message gives the cause in one line. It holds no secret, and reads the
	// same each time that the same thing goes wrong.
	Message string
	// Fix says what to do. It is empty where pinning OfferedKey would do.
	Fix string
	// OfferedKey is the fingerprint of the key in a host key problem.
	OfferedKey string
	// Sent says that the script may have begun to run.
	Sent bool

	cause error
}

func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Message
	}
	return e.Message + "; " + e.Fix
}

// Unwrap returns the underlying error, if there is one that callers can test for.
func (e *Error) Unwrap() error { return e.cause }

func unreachable(what string, cause error) *Error {
	return &Error{
		Problem: Unreachable,
		Message: what + ": " + describe(cause),
		Fix:     "check that the host is up, that sshd runs there, and that the network lets this machine through",
	}
}

func badSettings(message, fix string) *Error {
	return &Error{Problem: BadSettings, Message: message, Fix: fix}
}

func badSecret(key string, cause error) *Error {
	return badSettings(fmt.Sprintf("cannot read %s: %v", key, cause), "provide the secret, or correct "+key)
}

// describe words a network error without its ephemeral ports, and gives one
// wording to faults that differ only by who noticed first.
func describe(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Sprintf("the name %s does not resolve", lookup.Name)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, syscall.ETIMEDOUT),
		errors.Is(err, syscall.EHOSTUNREACH): // the kernel's own time-out, on a neighbour
		return "no answer"
	case hungUp(err):
		return "the connection was closed"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	return oneLine(err.Error())
}

func hungUp(err error) bool {
	signs := []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, net.ErrClosed, syscall.ECONNRESET, syscall.EPIPE}
	return slices.ContainsFunc(signs, func(sign error) bool { return errors.Is(err, sign) })
}

// oneLine makes a peer's words fit for a message and safe for a terminal.
func oneLine(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.200s", strings.Join(words, " "))
}
