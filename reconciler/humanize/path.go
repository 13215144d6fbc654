package humanize

import (
	"errors"
	"fmt"
	"io/fs"
)

// ErrFolder means that a path names a folder where a file is needed.
var ErrFolder = errors.New("it is a folder")

// PathError explains a failure to read or to write a file, with its fix.
func PathError(verb, path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // Its path may be that of a temporary file.
	}
	fix := "check the path"
	switch {
	case errors.Is(err, ErrFolder):
		fix = "name a file"
	case errors.Is(err, fs.ErrPermission):
		fix = "let this user " + verb + " it"
	}
	return fmt.Errorf("cannot %s %s: %w; %s", verb, path, err, fix)
}
