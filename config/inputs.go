package config

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// What the named files hold is kept in memory, and stored with the log.
const (
	maxInputSize  = 16 << 20
	maxInputsSize = 64 << 20
	maxInputs     = 1000
)

// input is a file or a folder that the cluster file names, by its absolute path.
type input struct {
	path   string
	folder bool
}

// inputState is what an input held: a file's bytes, or the names in a folder, each followed by a NUL.
type inputState struct {
	content []byte
	err     error
}

func (f inputState) equal(other inputState) bool {
	return bytes.Equal(f.content, other.content) && fmt.Sprint(f.err) == fmt.Sprint(other.err)
}

// inputs reads what one cluster file names, and remembers what it found, so
// that a digest can cover it and a watcher can tell when it changes. Secrets
// never pass through here.
type inputs struct {
	found map[input]inputState
	size  int
	tail  Tail
	// permit, if set, is asked before a path is opened.
	permit func(path string) error
}

func newInputs() *inputs { return &inputs{found: map[input]inputState{}} }

func (in *inputs) file(path string) ([]byte, error) { return in.read(input{path: path}) }

// folder returns the sorted names in a folder, with a slash after those of
// folders. It leaves out hidden files and editors' backups.
func (in *inputs) folder(path string) ([]string, error) {
	listing, err := in.read(input{path: path, folder: true})
	return strings.FieldsFunc(string(listing), func(c rune) bool { return c == 0 }), err
}

func (in *inputs) read(what input) ([]byte, error) {
	if in.permit != nil {
		if err := in.permit(what.path); err != nil {
			return nil, err
		}
	}
	found, known := in.found[what]
	if !known {
		if len(in.found) >= maxInputs || in.size > maxInputsSize {
			return nil, tooManyInputs(what.path)
		}
		found = what.find()
		in.found[what] = found
		if in.size += len(found.content); in.size > maxInputsSize {
			return nil, tooManyInputs(what.path)
		}
	}
	return found.content, found.err
}

func tooManyInputs(path string) error {
	return fmt.Errorf("%q takes the named files past the limit of %d files or %d MiB; name fewer or smaller ones", path, maxInputs, maxInputsSize>>20)
}

// digest covers the cluster file's content and all that was read for it.
func (in *inputs) digest(content []byte) string {
	if len(in.found) == 0 {
		return Digest(content)
	}
	lines := []string{Digest(content)}
	for what, found := range in.found {
		lines = append(lines, fmt.Sprintf("%q %t %s %v", what.path, what.folder, Digest(found.content), found.err))
	}
	slices.Sort(lines)
	return Digest([]byte(strings.Join(lines, "\n")))
}

// changed reports whether any input now differs from what was found. It does not read those that are known to be at rest.
func (in *inputs) changed(atRest func(path string) bool) bool {
	for what, found := range in.found {
		if !atRest(what.path) && !what.find().equal(found) {
			return true
		}
	}
	return false
}

// lacks reports whether something that could be read earlier is not among what could be read now.
func (in *inputs) lacks(earlier *inputs) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(earlier.found)), func(what input) bool {
		now, known := in.found[what]
		return earlier.found[what].err == nil && (!known || now.err != nil)
	})
}

func (what input) find() inputState {
	info, err := os.Stat(what.path)
	switch {
	case err != nil:
		return inputState{err: explainReadError(what.path, err)}
	case what.folder && !info.IsDir():
		return inputState{err: fmt.Errorf("%s is not a folder; name the folder that it is in", what.path)}
	case what.folder:
		return listFolder(what.path)
	case !info.Mode().IsRegular(): // opening a pipe could block for good
		return inputState{err: fmt.Errorf("%s is a folder, a pipe or a device; name a regular file", what.path)}
	}
	content, err := readUpTo(what.path, maxInputSize)
	if err != nil {
		return inputState{err: err}
	}
	if len(content) > maxInputSize {
		return inputState{err: fmt.Errorf("%s is larger than the limit of %d MiB; check that it is the right file", what.path, maxInputSize>>20)}
	}
	return inputState{content: content}
}

func listFolder(path string) inputState {
	entries, err := os.ReadDir(path)
	if err != nil {
		return inputState{err: explainReadError(path, err)}
	}
	var listing []byte
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || strings.HasPrefix(name, "#") || strings.HasSuffix(name, "~") {
			continue
		}
		if entry.IsDir() {
			name += "/"
		}
		listing = append(append(listing, name...), 0)
	}
	return inputState{content: listing}
}
