package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// LoadWithin is [Load] for a file that someone else wrote. It refuses one that names anything outside the root folder,
// in a .git folder, or among the private files, also through a link. It opens none of those.
func LoadWithin(path, root string, private ...string) (*File, error) {
	bounds := confinement{root, private}
	if err := bounds.check(path); err != nil {
		return nil, err
	}
	content, err := readFile(path)
	if err != nil {
		return nil, err
	}
	named := newInputs()
	var refusal error
	named.permit = func(other string) error {
		refusal = cmp.Or(refusal, bounds.check(other))
		return refusal
	}
	file, err := parse(path, content, named)
	if refusal != nil {
		return nil, fmt.Errorf("%s: %w", path, refusal)
	}
	return file, err
}

type confinement struct {
	root    string
	private []string
}

func (c confinement) check(path string) error {
	target := withoutLinks(path)
	inner, err := filepath.Rel(withoutLinks(c.root), target)
	switch {
	case err != nil || !filepath.IsLocal(inner):
		return fmt.Errorf("%s leads out of %s, and a file under review may name only what lies there; move it in, or name a wider folder with --root", path, c.root)
	case slices.Contains(strings.Split(strings.ToLower(inner), string(os.PathSeparator)), ".git"),
		slices.ContainsFunc(c.private, func(other string) bool { return other != "" && withoutLinks(other) == target }):
		return fmt.Errorf("%s may hold credentials, so a file under review cannot name it; name another file", path)
	}
	return nil
}

// withoutLinks resolves as much of a path as exists.
func withoutLinks(path string) string {
	path, _ = filepath.Abs(path) // without a working folder it is empty, and so outside any root
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if parent := filepath.Dir(path); parent != path && path != "" {
		return filepath.Join(withoutLinks(parent), filepath.Base(path))
	}
	return path
}
