//go:build !unix

package config

// stamp is never available here, so a watched file is read at every poll.
type stamp struct{}

func stampOf(string) (s stamp, ok bool) { return stamp{}, false }
