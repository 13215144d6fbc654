package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// The functions here are for files that the command line names, other than the cluster file.

var errFolder = errors.New("it is a folder")

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// openFile gives a usage error for a file that cannot be read.
func openFile(path string) (*os.File, error) {
	if isFolder(path) {
		return nil, usageError(explainPath("read", path, errFolder))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, usageError(explainPath("read", path, err))
	}
	return file, nil
}

// explainPath words a failure to read or to write a file.
func explainPath(verb, path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // Its path may be that of a temporary file.
	}
	fix := "check the path"
	switch {
	case errors.Is(err, errFolder):
		fix = "name a file"
	case errors.Is(err, fs.ErrPermission):
		fix = "let this user " + verb + " it"
	}
	return fmt.Errorf("cannot %s %s: %w; %s", verb, path, err, fix)
}
