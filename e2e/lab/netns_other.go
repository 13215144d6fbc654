//go:build !linux

package lab

// do is never reached, since no lab can be made or opened where Check fails.
func (netns) do(func() error) error { return Check() }
