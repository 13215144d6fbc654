//go:build !linux

package lab

import "time"

// Distance is never reached, like [netns.do].
func (*Lab) Distance(time.Duration) (end func(), err error) { return nil, Check() }

// do is never reached, since no lab can be made or opened where Check fails.
func (netns) do(func() error) error { return Check() }
